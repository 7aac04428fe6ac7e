# Two published models compiled and accelerated: hotloop run bench accelerate --configfile config/published.yaml
# It needs the extra `hub`, and downloads 140 MB from the Hugging Face Hub.
version: 1

bench:
  models: ["hub:microsoft/resnet-18", "hub:sentence-transformers/all-MiniLM-L6-v2"]
  backends: [eager, inductor, iree-cpu]

accelerate:
  models: ["hub:microsoft/resnet-18", "hub:sentence-transformers/all-MiniLM-L6-v2"]
  inference: true
  budget: 60
  inductor: true
  seconds: 10
