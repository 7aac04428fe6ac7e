STUDY = settings["study"]
SEARCH_SECONDS = {mode: sorted(STUDY[f"{mode}_seconds"]) for mode in ("measure", "hybrid", "model")}
SEARCHING = STUDY["seeds"] * sum(SEARCH_SECONDS[mode][-1] for mode in ("measure", "hybrid", "model", "model"))


rule race_searches:
    input:
        sources=undated(kernel_files),
        model=tuning_model(),
        plugins=tuning_plugins(),
    output:
        "results/searches/{suite}/{kernel}.parquet",
    log:
        "results/logs/searches/{suite}/{kernel}.log",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        **ALONE,
        mem_mb=memory(SEARCH_MB),
        runtime=minutes(SEARCHING + settings["tune"]["timeout"]),
    params:
        **timeout_params("race_searches", settings["tune"]["timeout"]),
        kernel=lambda wildcards: asdict(kernel_of(wildcards)),
        sources=hashed(kernel_files),
        seconds=SEARCH_SECONDS,
        seeds=STUDY["seeds"],
        searching=SEARCHING,
        threads=plan.threads,
        code=code_of("race_searches.py"),
    script:
        "../../scripts/race_searches.py"


rule tabulate_searches:
    input:
        per_kernel("results/searches/{suite}/{kernel}.parquet"),
    output:
        "results/searches.csv",
    log:
        "results/logs/tabulate_searches.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(500),
        runtime=minutes(0),
    params:
        code=code_of("tabulate_searches.py"),
    script:
        "../../scripts/tabulate_searches.py"


rule draw_study:
    input:
        own=own_study(),
        stored=stored_study(),
    output:
        directory("results/study"),
    log:
        "results/logs/draw_study.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1000),
        runtime=minutes(0),
    params:
        code=code_of("draw_study.py"),
    script:
        "../../scripts/draw_study.py"
