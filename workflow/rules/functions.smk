rule tune_function:
    input:
        undated(function_sources),
    output:
        directory("results/functions/{suite}/{kernel}"),
    log:
        "results/logs/functions/{suite}/{kernel}.log",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        **ALONE,
        mem_mb=memory(SEARCH_MB),
        runtime=minutes(settings["tune"]["budget"] + settings["tune"]["timeout"]),
    params:
        **timeout_params("functions", settings["tune"]["timeout"]),
        sources=hashed(function_sources),
        budget=settings["tune"]["budget"],
        threads=plan.threads,
        seed=settings["seed"],
        code=code_of("tune_function.py"),
    script:
        "../../scripts/tune_function.py"


rule tabulate_functions:
    input:
        tuned_functions(),
    output:
        "results/functions.csv",
    log:
        "results/logs/tabulate_functions.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(500),
        runtime=minutes(0),
    params:
        code=code_of("tabulate_functions.py"),
    script:
        "../../scripts/tabulate_functions.py"
