BENCH = settings["bench"]


rule bench_model:
    input:
        undated(bench_files),
    output:
        directory("results/bench/{model}/{workers}t"),
    log:
        "results/logs/bench/{model}-{workers}t.log",
    wildcard_constraints:
        model=r"[^/]+",
        workers=r"\d+",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        **ALONE,
        mem_mb=memory(SEARCH_MB),
        runtime=minutes(BENCH["budget"] + BENCH["timeout"]),
    params:
        **timeout_params("bench", BENCH["timeout"]),
        sources=hashed(bench_files),
        model=lambda wildcards: plan.bench.models[wildcards.model].name,
        options=without_timeouts(BENCH, "models", "threads"),
        code=code_of("bench_model.py"),
    script:
        "../../scripts/bench_model.py"


rule tabulate_bench:
    input:
        expand("results/bench/{model}/{workers}t", model=plan.bench.models, workers=plan.bench.threads),
    output:
        "results/bench/results.csv",
    log:
        "results/logs/tabulate_bench.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(500),
        runtime=minutes(0),
    params:
        code=code_of("tabulate_bench.py"),
    script:
        "../../scripts/tabulate_bench.py"
