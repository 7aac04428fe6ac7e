rule tune_kernel:
    input:
        sources=lambda wildcards: list(kernel_of(wildcards).files),
        model=["results/model/model.npz"] if uses_model() else [],
    output:
        directory("results/tune/{suite}/{kernel}"),
    log:
        "results/logs/tune/{suite}/{kernel}.log",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        mem_mb=3000,
        runtime=minutes(settings["tune"]["budget"] + settings["tune"]["timeout"]),
    params:
        kernel=lambda wildcards: asdict(kernel_of(wildcards)),
        settings=settings["tune"],
        threads=plan.threads,
        seed=settings["seed"],
        code=code_hash(*SEARCHING, *["model"] * uses_model()),
    script:
        "../../scripts/tune_kernel.py"


rule compare:
    input:
        "results/tune/{suite}/{kernel}",
    output:
        "results/compare/{suite}/{kernel}.parquet",
    log:
        "results/logs/compare/{suite}/{kernel}.log",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        mem_mb=3000,
        runtime=minutes(settings["tune"]["timeout"]),
    params:
        kernel=lambda wildcards: asdict(kernel_of(wildcards)),
        threads=plan.threads,
        timeout=settings["tune"]["timeout"],
        code=code_hash(*SEARCHING),
    script:
        "../../scripts/compare.py"
