# Everything: hours on two cores. Run it with `snakemake --cores all --configfile config/thesis.yaml`.
# It is laid over config.yaml, so it sets every key that config.yaml sets.
version: 1
seed: 0
threads: null # every CPU

suites:
  - name: bundled
    preset: S
  # With a checkout of https://github.com/spcl/npbench:
  # - name: npbench
  #   path: ~/npbench
  #   preset: S

generator:
  programs: 1200
  settings:
    limit.maxBytes: 67108864
    limit.work: 40000000

dataset:
  schedules: 20
  shard_size: 20
  folders: []

model:
  epochs: 100
  width: 64
  learning_rate: 0.002

tune:
  mode: hybrid
  budget: 120
