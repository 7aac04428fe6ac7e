rule tune_kernel:
    input:
        sources=undated(kernel_files),
        model=model_for,
        plugins=tuning_plugins(),
    output:
        directory("results/tune/{suite}/{kernel}"),
    log:
        "results/logs/tune/{suite}/{kernel}.log",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        **ALONE,
        mem_mb=memory(SEARCH_MB),
        runtime=minutes(settings["tune"]["budget"] + settings["tune"]["timeout"]),
    params:
        **timeout_params("tune", settings["tune"]["timeout"]),
        kernel=lambda wildcards: asdict(kernel_of(wildcards)),
        sources=hashed(kernel_files),
        settings=lambda wildcards: without_timeouts(settings["tune"]) | {"mode": mode_of(wildcards)},
        threads=plan.threads,
        seed=settings["seed"],
        cold=bool(settings["compare"]["modes"]),
        code=code_of("tune_kernel.py"),
    script:
        "../../scripts/tune_kernel.py"


use rule tune_kernel as search_kernel with:
    output:
        directory("results/modes/{mode}/{suite}/{kernel}"),
    log:
        "results/logs/modes/{mode}/{suite}/{kernel}.log",


rule race_leaders:
    input:
        searches,
    output:
        "results/leaders/{suite}/{kernel}.parquet",
    log:
        "results/logs/leaders/{suite}/{kernel}.log",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        **ALONE,
        mem_mb=memory(SEARCH_MB),
        runtime=minutes(settings["tune"]["timeout"]),
    params:
        **timeout_params("leaders", settings["tune"]["timeout"]),
        kernel=lambda wildcards: asdict(kernel_of(wildcards)),
        modes=settings["compare"]["modes"],
        budget=settings["tune"]["budget"],
        threads=plan.threads,
        code=code_of("race_leaders.py"),
    script:
        "../../scripts/race_leaders.py"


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
        **ALONE,
        mem_mb=memory(SEARCH_MB),
        runtime=minutes(settings["tune"]["timeout"]),
    params:
        **timeout_params("compare", settings["tune"]["timeout"]),
        kernel=lambda wildcards: asdict(kernel_of(wildcards)),
        threads=plan.threads,
        peers=settings["compare"]["peers"],
        code=code_of("compare.py"),
    script:
        "../../scripts/compare.py"
