ROWS_PER_SHARD = settings["dataset"]["shard_size"] * (settings["dataset"]["schedules"] + 1)
ROWS = len(plan.shards) * ROWS_PER_SHARD


rule sample:
    input:
        programs=shard_programs,
        arrays=shard_inputs,
    output:
        "results/dataset/sampled/{shard}.parquet",
    log:
        "results/logs/sample/{shard}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1500),
        runtime=minutes(settings["dataset"]["shard_size"] * settings["dataset"]["sample_timeout"]),
    params:
        **timeout_params("sample", shard_sample_timeout),
        schedules=shard_schedules,
        searched=settings["dataset"]["searched_share"],
        seed=settings["seed"],
        symbols=shard_symbols,
        threads=shard_threads,
        vector_bytes=settings["dataset"]["vector_bytes"],
        code=code_of("sample.py"),
    script:
        "../../scripts/sample.py"


rule build:
    input:
        "results/dataset/sampled/{shard}.parquet",
    output:
        "results/dataset/built/{shard}.parquet",
    log:
        "results/logs/build/{shard}.log",
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=memory(0, per_thread=1000),
        runtime=minutes(5 * ROWS_PER_SHARD),
    params:
        **timeout_params("build", settings["dataset"]["build_timeout"]),
        vector_bytes=settings["dataset"]["vector_bytes"],
        code=code_of("build.py"),
    script:
        "../../scripts/build.py"


rule measure:
    input:
        "results/dataset/built/{shard}.parquet",
    output:
        "results/dataset/measured/{shard}.parquet",
    log:
        "results/logs/measure/{shard}.log",
    wildcard_constraints:
        shard=r"(?!stored-\d+\.parquet)[\w.-]+-\d+",
    # Finished shards are what a killed run keeps, so measure as soon as one is built.
    priority: 1
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        **ALONE,
        mem_mb=memory(1000 + settings["measure"]["memory_mb"]),
        runtime=minutes(ROWS_PER_SHARD * settings["measure"]["timeout"]),
    params:
        **timeout_params("measure", shard_call_timeout),
        threads=shard_threads,
        twice=settings["dataset"]["twice_share"],
        limits=without_timeouts(settings["measure"]),
        vector_bytes=settings["dataset"]["vector_bytes"],
        code=code_of("measure.py"),
    script:
        "../../scripts/measure.py"


rule unpack:
    input:
        stored_dataset,
    output:
        "results/dataset/measured/{shard}.parquet",
    log:
        "results/logs/unpack/{shard}.log",
    wildcard_constraints:
        shard=r"stored-\d+",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1000),
        runtime=minutes(0),
    params:
        programs=lambda wildcards: plan.stored[wildcards.shard],
        code=code_of("unpack.py"),
    script:
        "../../scripts/unpack.py"


rule merge:
    input:
        shards=per_shard("results/dataset/measured/{shard}.parquet"),
        mlir=expand("results/programs/mlir/{shard}", shard=plan.generated),
    output:
        "results/dataset.parquet",
    log:
        "results/logs/merge.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1000 + ROWS // 5000),
        runtime=minutes(300 + ROWS / 1000),
    params:
        code=code_of("merge.py"),
    script:
        "../../scripts/merge.py"
