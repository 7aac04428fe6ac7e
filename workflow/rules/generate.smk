rule configure_generator:
    input:
        profile=["results/profile/kernels.json"] if settings["generator"]["fit"] else [],
        file=generator_file,
    output:
        "results/programs/generator.cfg",
    log:
        "results/logs/configure_generator.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=500,
        runtime=5,
    params:
        settings=settings["generator"]["settings"],
        code=code_hash("programs", "forge", "workflow/generation.py"),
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
        mem_mb=500,
        runtime=minutes(settings["dataset"]["shard_size"]),
    params:
        seeds=lambda wildcards: plan.generated[wildcards.shard],
        code=code_hash("forge", "workflow/generation.py"),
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
        mem_mb=1000,
        runtime=minutes(5 * settings["dataset"]["shard_size"]),
    params:
        code=code_hash("mlir", "tree", "workflow/generation.py"),
    script:
        "../../scripts/convert.py"
