import sys
from contextlib import contextmanager
from pathlib import Path

from hotloop.errors import HotloopError
from hotloop.workflow.config import check_syntax, complete
from hotloop.workflow.plan import make_plan

SCHEMA = Path(workflow.source_path("../schemas/config.schema.yaml"))


@contextmanager
def one_message():
    """Snakemake would add a traceback to any exception but an exit."""
    try:
        yield
    except HotloopError as error:
        sys.exit(f"Error: {error}")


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
        settings = complete(config, SCHEMA, origin)
        return settings, make_plan(settings, origin)
