# Two published models on the compile lane: hotloop run bench --configfile config/published.yaml
# It needs the extra `hub`, and downloads 140 MB from the Hugging Face Hub.
version: 1

bench:
  models: ["hub:microsoft/resnet-18", "hub:sentence-transformers/all-MiniLM-L6-v2"]
  backends: [eager, inductor, iree-cpu]
