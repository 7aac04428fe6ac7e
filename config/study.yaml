# Laid over thesis.yaml and reference.yaml, this repeats the published study of the cost model:
# `snakemake --cores all study --configfile config/thesis.yaml config/reference.yaml config/study.yaml`
model:
  variants:
    - {name: one_member, seeds: 3, members: 1}
    - {name: no_work, members: 1, without: [work]}
    - {name: no_accesses, members: 1, without: [accesses]}
    - {name: no_caches, members: 1, without: [caches]}
    - {name: no_threads, members: 1, without: [threads]}
    - {name: 200_programs, members: 1, programs: 200}
    - {name: 500_programs, members: 1, programs: 500}
    - {name: 1400_programs, members: 1, programs: 1400}
    - {name: from_1_thread, seeds: 3, members: 1, machine: 1 thread}
    - {name: moved_to_2_threads, seeds: 3, fine_tune: from_1_thread, machine: "2 threads, 256-bit", programs: 160}
    - {name: from_256_bits, seeds: 3, members: 1, machine: 256-bit}
    - {name: moved_to_128_bits, seeds: 3, fine_tune: from_256_bits, machine: 128-bit, programs: 160}
