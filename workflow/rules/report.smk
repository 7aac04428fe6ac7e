rule tabulate:
    input:
        per_kernel("results/compare/{suite}/{kernel}.parquet"),
    output:
        report("results/comparison.csv", caption="../report/comparison.rst", category="Tuning"),
    log:
        "results/logs/tabulate.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(500),
        runtime=minutes(0),
    params:
        code=code_of("tabulate_comparison.py"),
    script:
        "../../scripts/tabulate_comparison.py"


rule tabulate_modes:
    input:
        per_kernel("results/leaders/{suite}/{kernel}.parquet"),
    output:
        table="results/modes.csv",
        plot="results/modes.svg",
    log:
        "results/logs/tabulate_modes.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(500),
        runtime=minutes(0),
    params:
        code=code_of("tabulate_modes.py"),
    script:
        "../../scripts/tabulate_modes.py"


rule render_report:
    input:
        comparisons=per_kernel("results/compare/{suite}/{kernel}.parquet"),
        tunings=per_kernel("results/tune/{suite}/{kernel}"),
        modes=modes_table(),
        functions=tuned_functions(),
        traces=trace_results(),
        bench="results/bench/results.csv",
        accelerated=accelerated(),
        dataset="results/dataset.parquet",
        metrics="results/model/metrics.json",
        curve="results/model/curve.csv",
        predictions="results/model/predictions.parquet",
        kernel_profile="results/profile/kernels.json",
        dataset_profile="results/profile/dataset.json",
    output:
        report("results/report.html", caption="../report/report.rst", category="Tuning"),
    log:
        "results/logs/render_report.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1000 + ROWS // 500),
        runtime=minutes(0),
    params:
        settings=unwatched(settings),
        watched=without_timeouts(settings),
        code=code_of("render_report.py"),
    script:
        "../../scripts/render_report.py"


rule draw_figures:
    input:
        **drawn_lanes(),
    output:
        directory("results/figures"),
    log:
        "results/logs/draw_figures.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(1000),
        runtime=minutes(0),
    params:
        code=code_of("draw_figures.py"),
    script:
        "../../scripts/draw_figures.py"
