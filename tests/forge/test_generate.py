"""What generated programs look like and do. The importer tests check them against mlir-runner."""

import hashlib
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.forge.builder import build_module
from hotloop.forge.config import GROUPS, parse_config, read_config
from hotloop.forge.draft import Draft
from hotloop.forge.generate import WORKING_SETS, generate, plan_program
from hotloop.forge.plan import Plan, depth, work
from hotloop.forge.random_choices import RandomChoices
from hotloop.forge.temporaries import one_operator_each
from hotloop.importers.mlir.convert import mlir_to_sdfg
from hotloop.measure.call import call
from hotloop.support.errors import HotloopError

SMALL = "limit.maxBytes = 300000\nlimit.work = 3000000\n"


def only(group, *keys):
    return "".join(f"{key} = {int(key in keys)}\n" for key in GROUPS[group])


def test_a_seed_gives_the_same_program_everywhere():
    config = read_config(None)
    texts = [generate(config, seed) for seed in range(20)]
    assert len(set(texts)) == 20
    assert generate(parse_config("_gen.seed = 1"), 0) != texts[0]
    # Datasets are regenerated from seeds: a change here must be a deliberate one.
    assert hashlib.sha256("".join(texts).encode()).hexdigest()[:12] == "12e68102dd4b"


def test_default_programs_span_the_caches_and_keep_the_limits():
    config = read_config(None)
    plans = [plan_program(config, seed) for seed in range(300)]
    assert all(work(plan.body) <= config["limit.work"] for plan in plans)
    assert all(config["limit.minBytes"] <= plan.bytes <= config["limit.maxBytes"] for plan in plans)
    levels = Counter(name for plan in plans for name, (a, b) in WORKING_SETS.items() if a <= plan.bytes < b)
    assert set(levels) == set(WORKING_SETS)
    assert levels["memory"] < 20
    assert {plan.dtype for plan in plans} == {"f32", "f64", "i32", "i64"}
    assert sum(any(b.temporary and len(b.shape) > 1 for b in plan.buffers) for plan in plans) > 100


def test_numpy_style_computes_the_same_with_more_nests_and_temporaries(build_sdfgs):
    plans = [
        plan_program(
            parse_config(f"{SMALL}chance.numpy = 0\nchance.timeLoop = 0\nexpression.operators = 4"), 3
        )
    ]
    draft = Draft(RandomChoices(read_config(None), "0"), plans[0].dtype, plans[0].buffers[0].shape, False)
    draft.space([1] * 1000)  # Uses up the numbers that the plan's names have.
    body = one_operator_each(draft, plans[0].body)
    plans.append(Plan(plans[0].dtype, (*plans[0].buffers, *draft.scratch), body))
    assert len(body) == len(plans[0].body) + len(draft.scratch) > len(plans[0].body) + 1
    rng, arguments = np.random.default_rng(0), [each for each in plans[0].buffers if not each.temporary]
    dtypes = {"f32": "f4", "f64": "f8", "i32": "i4", "i64": "i8"}
    inputs = {
        f"arg{n}": rng.random(each.shape).astype(dtypes[each.dtype]) for n, each in enumerate(arguments)
    }
    fused, split = (
        call(each, inputs) for each in build_sdfgs([mlir_to_sdfg(build_module(p), "p") for p in plans])
    )
    assert any((fused[name] != inputs[name]).any() for name in fused)
    for name in fused:
        np.testing.assert_allclose(split[name], fused[name], rtol=1e-4, atol=1e-6)


def test_only_large_programs_and_products_stretch_the_cap_on_work():
    def heavy(text):
        plans = (plan_program(parse_config(f"limit.stretch = 10\n{text}"), seed) for seed in range(30))
        return [work(plan.body) / 4e7 for plan in plans if work(plan.body) > 4e7]

    assert not heavy("chance.product = 0\nlimit.maxBytes = 8000000")
    assert 1 < max(heavy("chance.product = 1\nlimit.maxBytes = 8000000")) <= 10
    assert 1 < max(heavy("chance.product = 0\nlimit.minBytes = 9000000")) <= 10


def test_weights_decide_the_ops():
    text = only("dtype", "dtype.f64") + only("loop", "affine.for") + only("nest", "nest.elementwise")
    config = parse_config(text + only("float", "arith.addf", "math.cos") + "scf.if = 0\nchance.timeLoop = 0")
    ops = {name for seed in range(20) for name in re.findall(r"(?:math|scf)\.\w+", generate(config, seed))}
    assert ops == {"math.cos"}


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.tuples(*(st.sampled_from([(group, key) for key in keys]) for group, keys in GROUPS.items())),
    st.sampled_from([0, 1]),
    st.integers(1, 6),
    st.integers(0, 2**70),
)
def test_lopsided_configs_give_valid_programs_within_their_limits(choices, chance, deepest, seed):
    chances = "".join(
        f"chance.{name} = {chance}\n"
        for name in ("triangular", "permuted", "timeLoop", "inPlace", "product", "window", "gather", "numpy")
    )
    text = "".join(only(*choice) for choice in choices) + chances + f"_gen.regionDepthLimit = {deepest}"
    config = parse_config(text)
    plan = plan_program(config, seed)
    assert depth(plan.body) <= deepest
    assert work(plan.body) <= config["limit.work"]
    assert "func.func @kernel" in build_module(plan)


def test_limits_that_no_program_meets():
    with pytest.raises(HotloopError, match=r"Raise limit\.work"):
        generate(parse_config("limit.work = 100000\nlimit.minBytes = 60000000"), 0)


def widened(text):
    text = re.sub(r"([fi])32\b", r"\g<1>64", text)
    return re.sub(r"arith\.(?:ext|trunc)f (%\S+) : f64 to f64", r"arith.maximumf \1, \1 : f64", text)


@pytest.mark.parametrize(
    ("dtype", "count", "tolerance"), [("f32", 8, 1e-4), pytest.param("i32", 4, 0, marks=pytest.mark.release)]
)
@pytest.mark.slow
def test_results_do_not_depend_on_precision(build_sdfgs, dtype, count, tolerance):
    """With twice the bits, an overflow or a badly conditioned result would come out differently."""
    config = parse_config(SMALL + only("dtype", f"dtype.{dtype}"))
    texts = [generate(config, seed) for seed in range(count)]
    binaries = build_sdfgs([mlir_to_sdfg(t, "generated") for text in texts for t in (text, widened(text))])
    for seed, (narrow, wide) in enumerate(zip(binaries[::2], binaries[1::2], strict=True)):
        rng = np.random.default_rng(seed)
        arguments = [buffer for buffer in plan_program(config, seed).buffers if not buffer.temporary]
        for low, high in ((0.1, 1.1), (-1, 1)):
            inputs = {
                f"arg{n}": np.float32(rng.uniform(low, high, buffer.shape))
                if buffer.dtype == "f32"
                else np.int32(rng.uniform(low, high, buffer.shape) * 930)
                for n, buffer in enumerate(arguments)
            }
            exact = call(wide, {name: value.astype(f"{value.dtype.kind}8") for name, value in inputs.items()})
            for name, result in call(narrow, inputs).items():
                error = np.abs(result - exact[name]).max()
                assert error <= tolerance * np.abs(exact[name]).max(), (seed, name)
