# Snakemake finds this through the link `profiles` beside the Snakefile.

# A killed run resumes by itself. The workflow holds a lock that ends with its process (docs/workflow.md).
nolock: true
rerun-incomplete: true

show-failed-logs: true
scheduler: greedy
