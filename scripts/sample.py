from pathlib import Path

from hotloop.dataset.sample import find_programs, sample_programs
from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.timeouts import note_timeout
from hotloop.search.visits import visited_schedules

with job(snakemake):
    paths, params = [Path(path) for path in snakemake.input.programs], snakemake.params
    timed_out = sample_programs(
        find_programs(paths[0]) if paths[0].is_dir() else paths,
        Path(snakemake.output[0]),
        schedules=params.schedules,
        seed=params.seed,
        symbols=params.symbols,
        jobs=snakemake.threads,
        timeout=params.timeout,
        search=visited_schedules,
        searched=params.searched,
        threads=params.threads,
    )
    if timed_out:
        note_timeout(params)
