from pathlib import Path

from hotloop.support.errors import one_message

with one_message():
    from hotloop.codegen.toolchain import find_toolchain
    from hotloop.experiment.workflow.cluster import submitting_cpus
    from hotloop.experiment.workflow.config import complete
    from hotloop.experiment.workflow.configfile import check_syntax
    from hotloop.experiment.workflow.plan import make_plan

SCHEMA = Path(workflow.source_path("../schemas/config.schema.yaml"))


def has_config_file():
    path = Path("config/config.yaml")
    if path.exists():
        with one_message():
            check_syntax(path)
    return path.exists()


def checked(config):
    """The config with its defaults, and the kernels and shards that follow from it."""
    files = [*workflow.configfiles, *(workflow.overwrite_configfiles or ())]
    origin = " + ".join(dict.fromkeys(map(str, files))) or "config"
    with one_message():
        settings = complete(config, SCHEMA, origin, [Path(file) for file in files])
        if workflow.is_main_process:  # A cluster job is spared the import of DaCe.
            find_toolchain()
        return settings, make_plan(settings, origin, submitting_cpus(workflow))
