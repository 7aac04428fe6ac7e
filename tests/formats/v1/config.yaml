version: 1
seed: 1
threads: null
suites:
  - name: bundled
    preset: S
    kernels: [column_moments, ema_filter, layer_norm, wave_2d]
generator:
  programs: 40
  settings:
    limit.maxBytes: 16777216
    limit.work: 10000000
dataset:
  schedules: 8
  shard_size: 10
  folders: []
model:
  fine_tune: true
  epochs: 60
tune:
  mode: hybrid
  budget: 20
trace:
  models: [mlp, cnn, transformer]
  ranks: 2
bench:
  models: [mlp]
  budget: 20
accelerate:
  models: [decoder_block]
  inference: true
  budget: 15
