STUDY = settings["study"]
# By name, the mode and the budget of each search that measures.
SEARCHES = {
    "measure": {"mode": "measure", "budget": STUDY["budget"]},
    "hybrid": {"mode": "hybrid", "budget": STUDY["budget"]},
    "hybrid-short": {"mode": "hybrid", "budget": STUDY["short_budget"]},
}
SEEDED = [(name, seed) for seed in range(STUDY["seeds"]) for name in SEARCHES]


use rule tune_kernel as study_kernel with:
    input:
        sources=undated(kernel_files),
        model=tuning_model(),
        plugins=tuning_plugins(),
    output:
        directory("results/searches/{search}/{repeat}/{suite}/{kernel}"),
    log:
        "results/logs/searches/{search}/{repeat}/{suite}/{kernel}.log",
    resources:
        **ALONE,
        mem_mb=memory(SEARCH_MB),
        runtime=minutes(STUDY["budget"] + settings["tune"]["timeout"]),
    params:
        **timeout_params("study", settings["tune"]["timeout"]),
        kernel=lambda wildcards: asdict(kernel_of(wildcards)),
        sources=hashed(kernel_files),
        settings=lambda wildcards: SEARCHES[wildcards.search] | {"cache": False},
        threads=plan.threads,
        seed=lambda wildcards: int(wildcards.repeat),
        code=code_of("tune_kernel.py"),


rule race_searches:
    input:
        searches=[f"results/searches/{name}/{seed}/{{suite}}/{{kernel}}" for name, seed in SEEDED],
        model=tuning_model(),
        plugins=tuning_plugins(),
    output:
        "results/searches/raced/{suite}/{kernel}.parquet",
    log:
        "results/logs/searches/raced/{suite}/{kernel}.log",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        **ALONE,
        mem_mb=memory(SEARCH_MB),
        runtime=minutes(settings["tune"]["timeout"]),
    params:
        **timeout_params("race_searches", settings["tune"]["timeout"]),
        kernel=lambda wildcards: asdict(kernel_of(wildcards)),
        searches=SEEDED,
        seconds=STUDY["model_seconds"],
        threads=plan.threads,
        code=code_of("race_searches.py"),
    script:
        "../../scripts/race_searches.py"


rule tabulate_searches:
    input:
        per_kernel("results/searches/raced/{suite}/{kernel}.parquet"),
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
        "results/model/variants.csv",
        searches_table(),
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
