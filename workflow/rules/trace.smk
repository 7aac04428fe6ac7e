TRACE = settings["trace"]


rule capture_trace:
    input:
        undated(model_file),
    output:
        directory("results/trace/{run}/capture"),
    log:
        "results/logs/trace/{run}/capture.log",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        **ALONE,
        mem_mb=memory(1500 * TRACE["ranks"]),
        runtime=minutes(TRACE["timeout"]),
    params:
        model=lambda wildcards: plan.traces.models[wildcards.run],
        ranks=TRACE["ranks"],
        steps=TRACE["steps"],
        threads=max(plan.threads // TRACE["ranks"], 1),
        timeout=unwatched(TRACE["timeout"]),
        sources=hashed(model_file),
        code=code_of("capture_trace.py"),
    script:
        "../../scripts/capture_trace.py"


rule convert_trace:
    input:
        recorded_traces,
    output:
        directory("results/trace/{run}/et"),
    log:
        "results/logs/trace/{run}/convert.log",
    conda:
        ENVIRONMENT
    threads: 2
    resources:
        mem_mb=memory(0, per_thread=2000),
        runtime=minutes(600),
    params:
        code=code_of("convert_trace.py"),
    script:
        "../../scripts/convert_trace.py"


rule analyse_trace:
    input:
        "results/trace/{run}/et",
    output:
        summary="results/trace/{run}/analysis.json",
        timeline="results/trace/{run}/perfetto.json",
        page="results/trace/{run}/report.html",
    log:
        "results/logs/trace/{run}/analyse.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=minutes(600),
    params:
        code=code_of("analyse_trace.py"),
    script:
        "../../scripts/analyse_trace.py"


rule replay_trace:
    input:
        "results/trace/{run}/et",
    output:
        "results/trace/{run}/replay.json",
    log:
        "results/logs/trace/{run}/replay.log",
    conda:
        ENVIRONMENT
    threads: every_core
    resources:
        **ALONE,
        mem_mb=memory(1500 * TRACE["ranks"]),
        runtime=minutes(TRACE["timeout"]),
    params:
        **timeout_params("replay", TRACE["timeout"]),
        repeats=TRACE["repeats"],
        code=code_of("replay_trace.py"),
    script:
        "../../scripts/replay_trace.py"


rule synthesise_trace:
    input:
        "results/trace/{run}/et",
    output:
        directory("results/trace/{run}/synth"),
    log:
        "results/logs/trace/{run}/synthesise.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=minutes(1500),
    params:
        ranks=TRACE["synthetic_ranks"],
        updates=TRACE["updates"],
        seed=settings["seed"],
        code=code_of("synthesise_trace.py"),
    script:
        "../../scripts/synthesise_trace.py"


rule simulate_trace:
    input:
        "results/trace/{run}/et",
    output:
        summary="results/trace/{run}/simulation.json",
        folder=directory("results/trace/{run}/astra"),
    log:
        "results/logs/trace/{run}/simulate.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory(2000),
        runtime=minutes(TRACE["timeout"]),
    params:
        bandwidth=TRACE["bandwidth"],
        latency=TRACE["latency"],
        program=TRACE["astra_sim"],
        timeout=unwatched(TRACE["timeout"]),
        code=code_of("simulate_trace.py"),
    script:
        "../../scripts/simulate_trace.py"
