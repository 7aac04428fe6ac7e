import os
import shlex
from dataclasses import asdict

from hotloop.workflow.codehash import code_hash
from hotloop.workflow.locks import claim_folder

ENVIRONMENT = "../../envs/toolchain.yaml"

# The code behind the stages. None of these holds the model, so editing it measures nothing again.
LOADING = ("programs", "mlir", "tree", "measure/cautious.py")
SCHEDULING = (*LOADING, "schedule")
SEARCHING = (*SCHEDULING, "measure", "search", "workflow/kernels.py")

# Snakemake puts the interpreter's path into a shell command unquoted.
if shlex.quote(sys.executable) != sys.executable:
    folder, sys.executable = os.path.split(sys.executable)
    os.environ.update(PATH=os.pathsep.join([folder, os.getenv("PATH", os.defpath)]))


wildcard_constraints:
    shard=r"[\w.-]+-\d+",
    suite=r"[\w.-]+",
    kernel=r"[^/]+",


onstart:
    with one_message():
        claim_folder()


def every_core(wildcards):
    """A job that takes every core leaves none for another, whatever --cores is."""
    return workflow.cores


def minutes(seconds):
    return int(seconds / 60) + 5


def shard_programs(wildcards):
    if wildcards.shard in plan.folders:
        return plan.folders[wildcards.shard].files
    return [f"results/programs/sdfg/{wildcards.shard}"]


def shard_symbols(wildcards):
    return plan.folders[wildcards.shard].symbols if wildcards.shard in plan.folders else {}


def per_shard(pattern):
    return expand(pattern, shard=plan.shards)


def profiled_shards():
    """A few hundred programs show what the dataset looks like."""
    return plan.shards[:: max(len(plan.shards) * settings["dataset"]["shard_size"] // 200, 1)]


def generator_file(wildcards):
    file = settings["generator"]["file"]
    return [str(Path(file).expanduser().resolve())] if file else []


def kernel_of(wildcards):
    return plan.tuned[wildcards.suite, wildcards.kernel]


def per_kernel(pattern):
    return [pattern.format(suite=suite, kernel=kernel) for suite, kernel in plan.tuned]


def uses_model():
    return settings["tune"]["mode"] in ("hybrid", "model")
