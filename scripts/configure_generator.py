from pathlib import Path

from hotloop.experiment.workflow.generation import fit_generator, generator_text
from hotloop.experiment.workflow.job import job
from hotloop.support.files import write_text

with job(snakemake):
    profile, file = [*snakemake.input.fresh, *snakemake.input.stored], snakemake.input.file
    fitted = fit_generator(Path(profile[0])) if profile else ""
    text = generator_text(fitted, file[0] if file else None, snakemake.params.settings, "config")
    write_text(Path(snakemake.output[0]), text)
