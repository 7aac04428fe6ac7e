from snakemake.utils import min_version

min_version("9.0")


include: "workflow/rules/config.smk"


if has_config_file():

    configfile: "config/config.yaml"


settings, plan = checked(config)


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/profile.smk"
include: "workflow/rules/generate.smk"
include: "workflow/rules/dataset.smk"
include: "workflow/rules/model.smk"
include: "workflow/rules/tune.smk"
include: "workflow/rules/study.smk"
include: "workflow/rules/functions.smk"
include: "workflow/rules/trace.smk"
include: "workflow/rules/bench.smk"
include: "workflow/rules/accelerate.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/reference.smk"


rule all:
    default_target: True
    input:
        "results/report.html",
        "results/comparison.csv",
        functions_table(),


rule dataset:
    input:
        "results/dataset.parquet",


rule model:
    input:
        "results/model/model.npz",
        "results/model/metrics.json",


rule study:
    input:
        "results/study",


rule tune:
    input:
        "results/comparison.csv",
        modes_table(),
        functions_table(),


rule functions:
    input:
        "results/functions.csv",


rule trace:
    input:
        trace_results(),


rule bench:
    input:
        "results/bench/results.csv",


rule accelerate:
    input:
        accelerated(),


rule figures:
    input:
        "results/figures",


rule reference_figures:
    input:
        "results/reference_figures",


rule check:
    input:
        "results/agreement.csv",
