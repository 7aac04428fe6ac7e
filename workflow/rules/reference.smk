rule draw_reference:
    input:
        reference_tables(),
    output:
        directory("results/reference_figures"),
    log:
        "results/logs/draw_reference.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(500),
        runtime=minutes(0),
    params:
        code=code_of("draw_reference.py"),
    script:
        "../../scripts/draw_reference.py"


rule check_agreement:
    input:
        fresh="results/comparison.csv",
        published=comparable_tables,
    output:
        "results/agreement.csv",
    log:
        "results/logs/check_agreement.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(500),
        runtime=minutes(0),
    params:
        code=code_of("check_agreement.py"),
    script:
        "../../scripts/check_agreement.py"
