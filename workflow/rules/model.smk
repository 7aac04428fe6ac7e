NEEDS_DETAILS = any(each["architecture"] != "additive" for each in plan.variants.values())


rule featurise:
    input:
        measured=["results/dataset/measured/{shard}.parquet"],
        plugins=plugin_files(),
    output:
        "results/model/features/{shard}.parquet",
    log:
        "results/logs/featurise/{shard}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1000),
        runtime=minutes(ROWS_PER_SHARD),
    params:
        details=NEEDS_DETAILS,
        code=code_of("featurise.py"),
    script:
        "../../scripts/featurise.py"


use rule featurise as featurise_searches with:
    input:
        measured=plan.searches,
        plugins=plugin_files(),
    output:
        "results/model/features/searches.parquet",
    log:
        "results/logs/featurise/searches.log",
    params:
        details=NEEDS_DETAILS,
        kernels=list(map(asdict, plan.tuned.values())),
        code=code_of("featurise.py"),


rule train:
    input:
        dataset=learnt_features(),
        kernels=judged_features(),
    output:
        model="results/model/model.npz",
        curve="results/model/curve.csv",
        predictions="results/model/predictions.parquet",
        metrics=report("results/model/metrics.json", caption="../report/metrics.rst", category="Cost model"),
    log:
        "results/logs/train.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000 + ROWS // 500),
        runtime=minutes(ROWS * max(each["epochs"] for each in plan.variants.values()) / 500),
    params:
        settings=plan.variants[OWN],
        seed=settings["seed"],
        baselines=True,
        code=code_of("train.py"),
    script:
        "../../scripts/train.py"


use rule train as train_variant with:
    input:
        dataset=learnt_features(),
        kernels=judged_features(),
        start=starting_model,
    output:
        model="results/model/variants/{variant}/{repeat}/model.npz",
        curve="results/model/variants/{variant}/{repeat}/curve.csv",
        predictions="results/model/variants/{variant}/{repeat}/predictions.parquet",
        metrics="results/model/variants/{variant}/{repeat}/metrics.json",
    log:
        "results/logs/train/{variant}/{repeat}.log",
    params:
        settings=lambda wildcards: plan.variants[wildcards.variant] | {"seeds": None},
        seed=lambda wildcards: int(wildcards.repeat),
        baselines=False,
        code=code_of("train.py"),


rule compare_variants:
    input:
        [f"{folder}/predictions.parquet" for own in variant_folders().values() for folder in own],
    output:
        "results/model/variants.csv",
    log:
        "results/logs/compare_variants.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1000 + ROWS // 500),
        runtime=minutes(600),
    params:
        variants=plan.variants,
        folders=lambda wildcards: variant_folders(),
        code=code_of("compare_variants.py"),
    script:
        "../../scripts/compare_variants.py"
