# Laid over thesis.yaml, this takes the reference dataset instead of measuring one:
# `snakemake --cores all model --configfile config/thesis.yaml config/reference.yaml`
generator:
  programs: 0

dataset:
  stored: results/reference/dataset.parquet
