rule featurise:
    input:
        "results/dataset/measured/{shard}.parquet",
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
        code=code_of("featurise.py"),
    script:
        "../../scripts/featurise.py"


rule train:
    input:
        dataset=per_shard("results/model/features/{shard}.parquet"),
        kernels=expand("results/model/features/{shard}.parquet", shard=plan.judged),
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
        runtime=minutes(ROWS * settings["model"]["epochs"] / 500),
    params:
        settings=settings["model"],
        seed=settings["seed"],
        code=code_of("train.py"),
    script:
        "../../scripts/train.py"
