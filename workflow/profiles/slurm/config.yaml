# `hotloop run --profile slurm`. The rules state their own memory, time and threads. See docs/cluster.md.
executor: slurm
jobs: 100
# The most CPUs of a job that times nothing. Small jobs start sooner.
cores: 2
retries: 2
keep-going: true
latency-wait: 60

# This needs no accounting. The executor takes sacct instead where finished jobs leave the queue too soon.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10

# Connected jobs of one group are one SLURM job.
groups:
  profile_kernels: fit
  configure_generator: fit

  generate: prepare
  convert: prepare
  export_kernels: prepare
  sample: prepare
  build: prepare

  unpack: features
  featurise: features

  # These keep a result and its judge on one node.
  tune_kernel: tune
  search_kernel: tune
  race_leaders: tune
  compare: tune

  capture_trace: record
  convert_trace: record
  replay_trace: record

  analyse_trace: traces
  synthesise_trace: traces
  simulate_trace: traces

  merge: tables
  profile_dataset: tables
  tabulate: tables
  tabulate_modes: tables
  tabulate_bench: tables
  check_agreement: tables
  render_report: tables

# So are this many unconnected ones.
group-components:
  features: 8
  traces: 9
