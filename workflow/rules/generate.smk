rule configure_generator:
    input:
        fresh=fresh_profile,
        stored=undated(stored_profile),
        file=generator_file,
    output:
        "results/programs/generator.cfg",
    log:
        "results/logs/configure_generator.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(500),
        runtime=minutes(0),
    params:
        settings=settings["generator"]["settings"],
        file=lambda wildcards: file_settings(settings["generator"]["file"]),
        stored=hashed(stored_profile),
        code=code_of("configure_generator.py"),
    script:
        "../../scripts/configure_generator.py"


rule generate:
    input:
        "results/programs/generator.cfg",
    output:
        directory("results/programs/mlir/{shard}"),
    log:
        "results/logs/generate/{shard}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(500),
        runtime=minutes(settings["dataset"]["shard_size"]),
    params:
        seeds=lambda wildcards: plan.generated[wildcards.shard],
        code=code_of("generate.py"),
    script:
        "../../scripts/generate.py"


rule convert:
    input:
        "results/programs/mlir/{shard}",
    output:
        directory("results/programs/sdfg/{shard}"),
    log:
        "results/logs/convert/{shard}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1000),
        runtime=minutes(5 * settings["dataset"]["shard_size"]),
    params:
        code=code_of("convert.py"),
    script:
        "../../scripts/convert.py"


rule export_kernels:
    input:
        undated(judged_files),
    output:
        directory("results/programs/kernels/{shard}"),
    log:
        "results/logs/export_kernels/{shard}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(3000),
        runtime=minutes(1500),
    params:
        **timeout_params("export_kernels", settings["tune"]["timeout"]),
        kernels=lambda wildcards: [asdict(kernel) for kernel in plan.judged[wildcards.shard]],
        sources=hashed(judged_files),
        code=code_of("export_kernels.py"),
    script:
        "../../scripts/export_kernels.py"
