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
  programs: 4600
  profile: config/npbench_profile.json
  settings:
    limit.maxBytes: 134217728
    limit.work: 40000000
    limit.stretch: 10
    chance.sweeps: 0.1
    chance.product: 0.2
    chance.semiring: 0.35
    # Most programs stay in the caches, where a measurement is cheap.
    workingSet.l1: 10
    workingSet.l2: 52
    workingSet.l3: 34
    workingSet.memory: 4
    # Chains of two nests on average, where NPBench has five. A program's time is the sum of its nests', and
    # short programs teach more per second of compiling.
    _gen.geometricProb: 0.5
    _gen.blockLengthLimit: 5

dataset:
  schedules: 19
  searched_share: 0.8
  twice_share: 0.05
  shard_size: 50
  fewer_threads_share: 0.15
  folders: []

measure:
  seconds: 0.01
  max_seconds: 0.15
  timeout: 1

model:
  fine_tune: false
  epochs: 24
  width: 64
  members: 4
  learning_rate: 0.004

tune:
  mode: hybrid
  budget: 120

compare:
  peers: [] # With the optional extras: [numba, docc]
  modes: [] # An hour more for every ten kernels: [model, hybrid, measure, random]

trace:
  models: [mlp, cnn, transformer]
  ranks: 2
  steps: 10
  astra_sim: null # With a build of ASTRA-sim: the path of AstraSim_Analytical_Congestion_Unaware

bench:
  models: [mlp, cnn, transformer_block]
  budget: 120

accelerate:
  models: [mlp, cnn, transformer, transformer_block, decoder_block]
  inference: false
  budget: 60
  inductor: true
  seconds: 10
