"""What the Snakemake workflow needs beyond the stages themselves: its config, its plan and its jobs."""
