rule profile_kernels:
    input:
        undated(profiled_files),
    output:
        "results/profile/kernels.json",
    log:
        "results/logs/profile_kernels.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=minutes(20 * len(plan.profiled)),
    params:
        kernels=[asdict(kernel) for kernel in plan.profiled],
        sources=hashed(profiled_files),
        code=code_of("profile_kernels.py"),
    script:
        "../../scripts/profile_kernels.py"


rule profile_dataset:
    input:
        expand("results/dataset/measured/{shard}.parquet", shard=profiled_shards()),
    output:
        "results/profile/dataset.json",
    log:
        "results/logs/profile_dataset.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1000),
        runtime=minutes(600),
    params:
        code=code_of("profile_dataset.py"),
    script:
        "../../scripts/profile_dataset.py"
