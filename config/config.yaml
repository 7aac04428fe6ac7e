# A small real run: minutes on two cores. README.md in this folder describes every key.
version: 1
seed: 1 # The shipped model was trained on programs of seed 0.
threads: null # every CPU

suites:
  - name: bundled
    preset: S
    kernels: [column_moments, ema_filter, layer_norm, wave_2d]
  # A folder of plain NumPy functions:
  # - name: functions
  #   path: functions
  # A folder in NPBench's layout:
  # - name: npbench
  #   path: ~/npbench
  #   every: 3

generator:
  programs: 40
  settings: # Smaller programs than the generator's default, to measure more of them in the time.
    limit.maxBytes: 16777216
    limit.work: 10000000

dataset:
  schedules: 8
  shard_size: 10
  folders: [] # Your own .sdfg and .mlir files: [{name: mine, path: ~/programs, symbols: {N: 512}}]

model:
  fine_tune: true # Adapts the shipped model to this machine.
  epochs: 60

tune:
  mode: hybrid
  budget: 20

trace:
  models: [mlp, cnn, transformer] # Or your own: model.py:build
  ranks: 2

bench:
  models: [mlp] # Also cnn, transformer_block, or your own: model.py:build, model.mlir
  budget: 20

accelerate:
  models: [decoder_block] # Or your own: model.py:build
  inference: true
  budget: 15
