import os
import shlex
import sys
from dataclasses import asdict

from hotloop.support.codehash import code_hash
from hotloop.experiment.workflow.generation import file_settings
from hotloop.experiment.workflow.home import reference_tables, stored_file, tables_for, workflow_folder
from hotloop.experiment.workflow.locks import claim_folder
from hotloop.experiment.workflow.manifest import NAME as MANIFEST, read_runs, write_manifest
from hotloop.experiment.workflow.models import OWN
from hotloop.experiment.workflow.quiet import hold_interrupts, quiet_scheduler
from hotloop.experiment.workflow.sources import hashed, undated
from hotloop.experiment.workflow.timeouts import timeout_params, unwatched, without_timeouts

ENVIRONMENT = "../../envs/toolchain.yaml"

# On a cluster, a job that times anything gets a whole node.
ALONE = {"slurm_extra": "--exclusive", "cpus_per_task": plan.threads}
# A search runs a compiler on each CPU.
SEARCH_MB = 2000 + 500 * plan.threads

# Snakemake puts the interpreter's path into a shell command unquoted.
if shlex.quote(sys.executable) != sys.executable:
    folder, sys.executable = os.path.split(sys.executable)
    os.environ.update(PATH=os.pathsep.join([folder, os.getenv("PATH", os.defpath)]))


wildcard_constraints:
    shard=r"[\w.-]+-\d+",
    suite=r"[\w.-]+",
    kernel=r"[^/]+",
    run=r"[^/]+",
    variant=r"[\w.-]+",
    repeat=r"\d+",


onstart:
    with one_message():
        claim_folder()
        read_runs(Path("results", MANIFEST))
    quiet_scheduler(workflow)
    hold_interrupts(workflow)
    if not (workflow.local_exec or settings["threads"]):
        logger.warning(
            f"Programs will use {plan.threads} threads, after this host. Set `threads` for the nodes."
        )


onsuccess:
    conda = any(each.name == "CONDA" for each in workflow.deployment_settings.deployment_method)
    with one_message():
        write_manifest(Path("results"), settings, plan.generated, conda)


def code_of(script):
    """A hash of all that a script can import, so that a change to it runs the script's rule again."""
    return lambda wildcards: code_hash(workflow_folder() / "scripts" / script)


def every_core(wildcards):
    """A job that takes every core leaves none for another, whatever --cores is."""
    return workflow.cores


def minutes(seconds):
    """Like `memory`, it grows with each retry, in case the cluster killed the job for want of it."""
    return lambda wildcards, attempt: (int(seconds / 60) + 5) * attempt


def memory(megabytes, per_thread=0):
    return lambda wildcards, threads, attempt: (megabytes + per_thread * threads) * attempt


def shard_programs(wildcards):
    if wildcards.shard in plan.folders:
        return plan.folders[wildcards.shard].files
    return [f"results/programs/{'kernels' if wildcards.shard in plan.judged else 'sdfg'}/{wildcards.shard}"]


def shard_inputs(wildcards):
    return plan.folders[wildcards.shard].inputs if wildcards.shard in plan.folders else []


def shard_schedules(wildcards):
    return settings["dataset"]["kernel_schedules" if wildcards.shard in plan.judged else "schedules"]


def shard_threads(wildcards):
    return plan.fewer_threads.get(wildcards.shard, plan.threads)


def shard_sample_timeout(wildcards):
    return (
        settings["tune"]["timeout"]
        if wildcards.shard in plan.judged
        else settings["dataset"]["sample_timeout"]
    )


def shard_call_timeout(wildcards):
    """A real kernel can take seconds before it is transformed."""
    return max(settings["measure"]["timeout"], 20 if wildcards.shard in plan.judged else 0)


def stored_dataset(wildcards):
    return str(stored_file(settings["dataset"]["stored"]))


def comparable_tables(wildcards):
    with one_message():
        return tables_for(plan.threads)


def shard_symbols(wildcards):
    return plan.folders[wildcards.shard].symbols if wildcards.shard in plan.folders else {}


def per_shard(pattern):
    return expand(pattern, shard=plan.shards)


def profiled_shards():
    """A few hundred programs show what the dataset looks like."""
    return plan.shards[:: max(len(plan.shards) * settings["dataset"]["shard_size"] // 200, 1)]


def plugin_files():
    return [str(Path(file).expanduser()) for file in settings["model"]["plugins"]]


def learnt_features():
    shards = [*plan.shards, *["searches"] * bool(plan.searches)]
    return expand("results/model/features/{shard}.parquet", shard=shards)


def judged_features():
    return expand("results/model/features/{shard}.parquet", shard=plan.judged)


def variant_folders():
    """By name, one for each seed."""
    return {
        name: [f"results/model/variants/{name}/{seed}" for seed in range(variant["seeds"])]
        for name, variant in plan.variants.items()
    } | {OWN: ["results/model"]}


def starting_model(wildcards):
    if not isinstance(start := plan.variants[wildcards.variant]["fine_tune"], str):
        return []
    folders = variant_folders()[start]
    return [f"{folders[int(wildcards.repeat) % len(folders)]}/model.npz"]


def stored_profile(wildcards):
    return [plan.profile] if settings["generator"]["fit"] and plan.profile else []


def fresh_profile(wildcards):
    return ["results/profile/kernels.json"] if settings["generator"]["fit"] and not plan.profile else []


def generator_file(wildcards):
    file = settings["generator"]["file"]
    return [ancient(str(Path(file).expanduser().resolve()))] if file else []


def kernel_of(wildcards):
    return plan.tuned[wildcards.suite, wildcards.kernel]


def kernel_files(wildcards):
    return kernel_of(wildcards).files


def profiled_files(wildcards):
    return [file for kernel in plan.profiled for file in kernel.files]


def judged_files(wildcards):
    return [file for kernel in plan.judged[wildcards.shard] for file in kernel.files]


def per_kernel(pattern):
    return [pattern.format(suite=suite, kernel=kernel) for suite, kernel in plan.tuned]


def function_sources(wildcards):
    """Its file, and the helpers beside it."""
    file = plan.functions[wildcards.suite, wildcards.kernel]
    return [str(each) for each in (file, *sorted(file.parent.glob("_*.py")))]


def tuned_functions():
    return [f"results/functions/{suite}/{name}" for suite, name in plan.functions]


def functions_table():
    return ["results/functions.csv"] if plan.functions else []


def mode_of(wildcards):
    return wildcards.get("mode", settings["tune"]["mode"])


def tuning_model():
    """Without one, the tuner takes the shipped model if it needs any."""
    return ["results/model/model.npz"] if settings["tune"]["model"] == "trained" else []


def tuning_plugins():
    return plugin_files() if tuning_model() else []


def model_for(wildcards):
    return tuning_model() if mode_of(wildcards) in ("hybrid", "model") else []


def stored_study():
    return [str(stored_file(name)) for name in settings["study"]["stored"]]


def own_study():
    tables = ["results/model/variants.csv", *["results/searches.csv"] * bool(settings["study"]["seeds"])]
    return [table for table in tables if Path(table).name not in {Path(each).name for each in stored_study()}]


def searches(wildcards):
    """The folder of each compared mode's search. The tuning itself is one of them."""
    roots = [
        "results/tune" if mode == settings["tune"]["mode"] else f"results/modes/{mode}"
        for mode in settings["compare"]["modes"]
    ]
    return [f"{root}/{wildcards.suite}/{wildcards.kernel}" for root in roots]


def modes_table():
    return ["results/modes.csv"] if settings["compare"]["modes"] else []


def model_file(wildcards):
    return plan.traces.files[wildcards.run]


def recorded_traces(wildcards):
    captured = wildcards.run in plan.traces.models
    return [f"results/trace/{wildcards.run}/capture"] if captured else plan.traces.files[wildcards.run]


def trace_results():
    names = ("analysis.json", "replay.json", "synth", "simulation.json")
    return [f"results/trace/{run}/{name}" for run in plan.traces.files for name in names]


def bench_files(wildcards):
    return [str(file) for file in (plan.bench.models[wildcards.model].file, plan.bench.spec) if file]


def accelerated():
    return expand("results/accelerate/{model}", model=plan.accelerated)


def accelerated_file(wildcards):
    return [str(file)] if (file := plan.accelerated[wildcards.model].file) else []


def drawn_lanes():
    """The results of the lanes that have begun in this folder, or of all where none has."""
    lanes = {
        "model": ["results/model/metrics.json"],
        "tune": ["results/comparison.csv", *modes_table()],
        "trace": trace_results(),
        "bench": ["results/bench/results.csv"],
        "accelerate": accelerated(),
    }
    begun = {lane for lane in lanes if Path("results", lane).exists()} or lanes
    return {lane: files if lane in begun else [] for lane, files in lanes.items()}
