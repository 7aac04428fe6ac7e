"""Fitting the model to a run, and sampling one with any number of ranks."""

import json
from collections import Counter
from typing import Any

import torch

from hotloop.costmodel.network import one_thread
from hotloop.support.errors import HotloopError
from hotloop.support.formats import Format
from hotloop.trace.et.graph import SCHEMA, WORLD, Trace
from hotloop.trace.et.steps import count_steps
from hotloop.trace.simulate.parallelism import DATA, STORED, recognise
from hotloop.trace.synth import network
from hotloop.trace.synth.events import Token, events, to_trace
from hotloop.trace.synth.fidelity import fidelity

FORMAT = Format("a report on a synthetic trace", "Synthesise the trace again.")
MAX_TOKENS, MAX_NODES = 20_000, 5_000_000
_CONTEXT = 256


def synthesise(
    source: list[Trace], ranks: int, seed: int = 0, updates: int = 300
) -> tuple[list[Trace], dict[str, Any]]:
    """The new traces, as long as a rank of the source, and a report on how close they are to it."""
    recorded, origin = events(source), source[0].origin
    numbers: dict[Token, int] = {}
    sequences = [
        ([numbers.setdefault(token, len(numbers)) for token, _ in own], [micros for _, micros in own])
        for own in recorded
    ]
    if len(numbers) > MAX_TOKENS:
        raise HotloopError(f"{origin}: has more than {MAX_TOKENS:,} different events. Give a shorter trace.")
    # The rank with the most transfers, so that the ends of a pipeline do not stand for all of it.
    typical = max(
        range(len(source)),
        key=lambda n: Counter(t.transfer not in ("", "recv") for t, _ in recorded[n])[True],
    )
    template = sequences[typical][0]
    if ranks * len(template) > MAX_NODES:
        raise HotloopError(
            f"{origin}: {ranks:,} ranks would have more than {MAX_NODES:,} nodes. Ask for fewer."
        )
    with one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model, bits = network.fit(sequences, updates)
        counts = torch.bincount(torch.tensor(template), minlength=len(numbers))
        ids, states = network.sample(model, template[-_CONTEXT:], counts)
        vocabulary = list(numbers)
        tokens = [vocabulary[each] for each in ids]
        shared, is_transfer = (
            network.durations(model, ids, states),
            torch.tensor([bool(t.transfer) for t in tokens]),
        )
        made = [
            to_trace(
                tokens,
                torch.where(is_transfer, shared, network.durations(model, ids, states)).tolist(),
                rank,
                ranks,
            )
            for rank in range(ranks)
        ]
    if not made[0].nodes:
        raise HotloopError(
            f"{origin}: has only transfers, and one rank has nobody to send to. Ask for more ranks."
        )
    metadata = {"schema": SCHEMA, "seed": seed, "steps": count_steps(source)}
    if set(recognise(source).kinds.values()) == {DATA}:
        metadata[STORED] = json.dumps({name: DATA for trace in made for name in (WORLD, *trace.groups)})
    for trace in made:
        trace.notes, trace.metadata = ["The trace is synthetic."], dict(metadata)
    report = {"version": FORMAT.version, "seed": seed, "tokens": len(numbers), "bits_per_event": bits}
    return made, report | fidelity(source, made)
