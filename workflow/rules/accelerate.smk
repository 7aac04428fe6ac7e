rule accelerate_model:
    input:
        undated(accelerated_file),
    output:
        directory("results/accelerate/{model}"),
    log:
        "results/logs/accelerate/{model}.log",
    wildcard_constraints:
        model=r"[^/]+",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        **ALONE,
        mem_mb=memory(SEARCH_MB),
        runtime=minutes(2 * settings["accelerate"]["budget"] + 900),
    params:
        model=lambda wildcards: plan.accelerated[wildcards.model].name,
        options={key: value for key, value in settings["accelerate"].items() if key != "models"},
        threads=plan.threads,
        sources=hashed(accelerated_file),
        code=code_of("accelerate_model.py"),
    script:
        "../../scripts/accelerate_model.py"
