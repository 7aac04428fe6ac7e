"""`torch.compile(backend="hotloop")`. The chains are long and the tensors small, so that no race is close."""

import copy
import inspect
import os
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import _get_current_dispatch_mode

from hotloop.accelerate import tuning
from hotloop.accelerate.contest import Contest
from hotloop.accelerate.store import read_entry
from hotloop.importers.fx.elements import RULES
from hotloop.measure import schedstat
from hotloop.support.cache import Cache
from tests.accelerate.kernels import operators_of

pytestmark = pytest.mark.usefixtures("one_thread")
FIRST = {"budget": 0}


def chain(x, gain):
    for _ in range(2):
        x = (x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt() * gain - 0.1).relu() + 0.5 * x
    return x


@pytest.fixture
def cached(tasks):
    """The inputs for which `chain` is in the cache."""
    inputs = torch.randn(8, 32), torch.randn(32)
    torch.compile(chain, backend="hotloop", options=FIRST)(*inputs)
    torch.compiler.reset()
    return inputs


@pytest.mark.slow
def test_a_budget_buys_a_search_once_and_a_larger_one_another(monkeypatch, tasks):
    monkeypatch.setattr(tuning, "_WORTH_A_TRY_S", 0)
    monkeypatch.setattr(tuning, "_WORTH_A_TRY", 0.85)
    inputs, counts = (torch.randn(12, 40), torch.randn(40, 40)), []
    for budget in (0, 600, 600, 700):
        torch.compiler.reset()
        compiled = torch.compile(lambda x, y: (x @ y).relu(), backend="hotloop", options={"budget": budget})
        torch.testing.assert_close(compiled(*inputs), (inputs[0] @ inputs[1]).relu())
        counts.append(sum(task.choices is not None for task in tasks))
    assert 0 == counts[0] < counts[1] == counts[2] < counts[3]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(16, 16))

    def forward(self, x):
        return nn.functional.dropout(chain(x @ self.weight, 1.5), 0.2)


@pytest.mark.slow
def test_training_follows_eager_with_kernels_forward_backward_and_in_the_optimiser(tasks):
    def trainer(model, compiled):
        optimiser = torch.optim.AdamW(model.parameters(), lr=0.01)
        forward, update = compiled(model), compiled(lambda: optimiser.step())

        def step(seed=9):
            torch.manual_seed(seed)
            optimiser.zero_grad()
            (output := forward(torch.randn(8, 16))).sum().backward()
            update()
            return output, model.weight.grad, model.weight, torch.rand(1)

        return step

    model = Net()
    eager = trainer(copy.deepcopy(model), lambda f: f)
    ours = trainer(model, lambda f: torch.compile(f, backend="hotloop", options=FIRST))
    for seed in range(4):
        torch.testing.assert_close(ours(seed), eager(seed), rtol=1e-4, atol=1e-5)
    replaced = {"rsqrt", "threshold_backward", "lerp", "lerp_", "sqrt", "fma"}
    assert len(replaced & operators_of(eager)) == 4
    assert not replaced & operators_of(ours)


@pytest.mark.slow
def test_other_strides_and_types_get_kernels_of_their_own(cached):
    (x, gain), compiled = cached, torch.compile(chain, backend="hotloop", options=FIRST)
    for given in ((x.T.contiguous().T, gain), (x.double(), gain), (x, gain[:1].expand(32))):
        torch.testing.assert_close(compiled(*given), chain(*given))
        assert "rsqrt" not in operators_of(lambda given=given: compiled(*given))


def test_a_saved_tensor_that_comes_back_with_other_strides_is_right(tasks):
    def gradient(function):
        x = torch.linspace(-1, 1, 16).view(4, 4).requires_grad_()
        with torch.autograd.graph.saved_tensors_hooks(lambda each: each.T.contiguous().T, lambda each: each):
            return torch.autograd.grad(function(x), x, torch.eye(4) + 1)

    def waves(x):
        return (x * 3).sin() * x + 1

    torch.testing.assert_close(
        gradient(torch.compile(waves, backend="hotloop", options=FIRST)), gradient(waves)
    )


def test_threads_of_the_program_can_share_a_kernel(cached):
    compiled, inputs = (
        torch.compile(chain, backend="hotloop", options=FIRST),
        [torch.randn(8, 32) for _ in range(200)],
    )
    compiled(*cached)
    with ThreadPoolExecutor(4, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        results = list(pool.map(lambda x: compiled(x, cached[1]), inputs))
    torch.testing.assert_close(results, [chain(x, cached[1]) for x in inputs])


def test_threads_can_make_the_first_call_together(cached):
    compiled, barrier = torch.compile(chain, backend="hotloop", options=FIRST), threading.Barrier(4)

    def calls(x):
        barrier.wait()
        return [compiled(x * n, cached[1]) for n in range(20)]

    inputs = [torch.randn(8, 32) for _ in range(4)]
    with ThreadPoolExecutor(4, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        results = list(pool.map(calls, inputs))
    torch.testing.assert_close(results, [[chain(x * n, cached[1]) for n in range(20)] for x in inputs])
    assert "rsqrt" not in operators_of(lambda: compiled(*cached))


@pytest.mark.slow
def test_calls_that_run_at_once_have_scratch_memory_of_their_own(tasks):
    def centred(x):
        waves = (x * 3).sin()
        for _ in range(8):
            waves = waves * 0.9 + x
        return (waves - waves.mean(0)) * waves.sum(1, keepdim=True)

    compiled, inputs = (
        torch.compile(centred, backend="hotloop", options=FIRST),
        list(torch.randn(4, 600, 512)),
    )
    compiled(inputs[0])
    assert "sin" not in operators_of(lambda: compiled(inputs[0]))
    wanted = list(map(compiled, inputs))
    with ThreadPoolExecutor(4, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        assert all(pool.map(lambda n: compiled(inputs[n % 4]).equal(wanted[n % 4]), range(100)))


@pytest.mark.parametrize("shifts", [(None, 3, 0, -5, 40, None), (3, 7, None, 0)])
def test_arguments_that_overlap_give_eagers_results(shifts, tasks):
    def update(total, x):
        total.add_(x.flip(0).tanh() * 2)
        return total * x + 1

    def outcome(function, shift):
        memory = torch.linspace(-1, 1, 100)
        total = memory[10:50]
        x = torch.ones(40) if shift is None else memory[10 + shift : 50 + shift] if shift else total
        return function(total, x), memory

    compiled = torch.compile(update, backend="hotloop", options=FIRST)
    for shift in shifts:
        torch.testing.assert_close(outcome(compiled, shift), outcome(update, shift))


def averaged(x, weight, average):
    y = (x * weight).tanh() * (average.T + 1)
    average.lerp_(y.detach(), 0.5)
    return y


def overwritten(x, weight, _):
    x.mul_(weight.sigmoid()).add_(1)
    return (x * x).tanh() + weight


@pytest.mark.parametrize("function", [averaged, overwritten])
def test_gradients_come_from_an_input_as_it_was_before_its_update(function, tasks):
    def outcome(function):
        weight, average = torch.linspace(-1, 1, 16).view(4, 4).requires_grad_(), torch.full((4, 4), 3.0)
        function(weight * 2, weight, average).sum().backward()
        return weight.grad, average

    compiled = torch.compile(function, backend="hotloop", options=FIRST)
    torch.testing.assert_close(outcome(compiled), outcome(function))


def test_a_buffer_can_be_updated_between_the_passes(tasks):
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.scale = nn.Parameter(torch.linspace(-1, 1, 16)), nn.Buffer(torch.ones(16))

        def forward(self):
            return self.weight.sin() * self.scale.exp()

    def gradient(compiled):
        output = compiled(model := Scaled())()
        model.scale.data.mul_(2)
        output.sum().backward()
        return model.weight.grad

    ours = gradient(lambda model: torch.compile(model, backend="hotloop", options=FIRST))
    torch.testing.assert_close(ours, gradient(lambda model: model))


@pytest.mark.slow
def test_as_strided_finds_the_elements_of_a_tensor_with_an_offset(tasks):
    def corner(x, rows):
        return x.slice_scatter(chain(rows, 1.5), 0, 2, 5).as_strided((4, 4), (32, 1), 70) @ rows[0, :4]

    compiled, rows = torch.compile(corner, backend="hotloop", options=FIRST), torch.randn(3, 32)
    for offset in (0, 0, 7):
        x = torch.randn(300)[offset : offset + 256].view(8, 32)
        torch.testing.assert_close(compiled(x, rows), corner(x, rows))
    assert "rsqrt" not in operators_of(lambda: compiled(x, rows))


def test_an_update_scales_before_its_product_overflows(tasks):
    def update(square, gradient):
        return square.addcmul_(gradient, gradient, value=0.001)

    compiled, gradient = (
        torch.compile(update, backend="hotloop", options=FIRST),
        torch.full((4,), 1e20),
    )
    assert compiled(torch.ones(4), gradient).equal(update(torch.ones(4), gradient))


@pytest.mark.parametrize(("dtype", "size"), [(torch.float32, 1e20), (torch.float16, 400)])
def test_a_tensor_as_the_factor_scales_first_too(dtype, size, tasks):
    def update(totals, x, value):
        totals[0].addcmul_(x, x, value=value)
        totals[1].addcdiv_(x, 1 / x, value=value)
        product = torch.mul(x, totals[3])
        x.neg_()
        totals[2].add_(product, alpha=value)
        return totals

    def outcome(function):
        return function(
            torch.ones(4, 3, dtype=dtype), torch.full((3,), size, dtype=dtype), torch.tensor(1e-3)
        )

    wanted = outcome(update)
    assert wanted.isfinite().all()
    torch.testing.assert_close(outcome(torch.compile(update, backend="hotloop", options=FIRST)), wanted)


@pytest.mark.parametrize("fault", ["kill -9 $PPID", "echo 'error: the licence server is down'; exit 1"])
@pytest.mark.slow
def test_a_compilers_fault_is_not_the_parts_verdict(monkeypatch, tmp_path, fault):
    compiler = tmp_path / "c++"
    compiler.write_text(
        f'#!/bin/sh\n[ -e "$0.broken" ] && [ "$1" != --version ] && {{ {fault}; }}\nexec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    (tmp_path / "c++.broken").touch()
    monkeypatch.setenv("CXX", str(compiler))
    before, inputs = set(Cache("kernels").folder.glob("*.zip")), (torch.randn(3, 11), 0.5)
    torch.testing.assert_close(
        torch.compile(chain, backend="hotloop", options=FIRST)(*inputs), chain(*inputs)
    )
    assert set(Cache("kernels").folder.glob("*.zip")) == before


@pytest.mark.slow
def test_a_second_process_starts_no_other(cached, tmp_path):
    script = f"""import sys, torch
{inspect.getsource(chain)}
torch.set_num_threads(1)
started = []
sys.addaudithook(lambda event, args: event in ("subprocess.Popen", "os.fork") and started.append(args))
inputs = torch.randn(8, 32), torch.randn(32)
compiled = torch.compile(chain, backend="hotloop", options={{"budget": 0, "verbose": True}})
torch.testing.assert_close(compiled(*inputs), chain(*inputs))
assert not started and "dace" not in sys.modules, started
"""
    (tmp_path / "warm.py").write_text(script)
    done = subprocess.run([sys.executable, tmp_path / "warm.py"], capture_output=True, text=True)
    assert done.returncode == 0 and "on 8x32: faster" in done.stderr, done.stderr


@pytest.mark.slow
def test_a_damaged_entry_is_built_again(cached, caplog):
    # Other tests may have left entries without a kernel, which are shorter.
    files = [file for file in Cache("kernels").folder.glob("*.zip") if file.stat().st_size > 1500]
    for file in files:
        data = bytearray(file.read_bytes())
        data[len(data) - 1500] ^= 0xFF
        file.write_bytes(data)
    compiled = torch.compile(chain, backend="hotloop", options=FIRST)
    compiled(*cached)
    torch.testing.assert_close(compiled(*cached), chain(*cached))
    assert caplog.text.count("is damaged") == 1 and "rsqrt" not in operators_of(lambda: compiled(*cached))
    assert read_entry(max(files, key=os.path.getmtime)).record.status == "faster"


def test_verbose_names_what_no_kernel_can_hold(capsys):
    torch.compile(lambda x: x.cumsum(0).cumsum(0) + 1, backend="hotloop", options={"verbose": True})(
        torch.ones(4).half()
    )
    assert "left to PyTorch, at these types and sizes: 2 cumsum, add" in capsys.readouterr().err


def test_a_kernel_that_loses_a_nan_is_not_used(monkeypatch, capsys, tasks):
    monkeypatch.setitem(RULES, "abs", lambda x: x.call("abs").where(x.compare("==", x), 0))
    compiled = torch.compile(
        lambda x: ((x + 1) * 2 - 3).abs() * 4, backend="hotloop", options=FIRST | {"verbose": True}
    )
    x = torch.full((40,), torch.nan)
    assert compiled(x).isnan().all() and compiled(x).isnan().all()
    assert "wrong (output 0" in capsys.readouterr().err


@pytest.mark.slow
def test_no_race_runs_under_the_watcher_of_a_first_call(monkeypatch, tasks):
    modes, race = [], Contest.race
    monkeypatch.setattr(
        Contest, "race", lambda *args: modes.append(_get_current_dispatch_mode()) or race(*args)
    )
    torch.compile(lambda x: chain(x, 0.375), backend="hotloop", options=FIRST)(torch.randn(8, 32))
    assert modes and not any(modes)


def test_without_a_compiler_it_warns_and_stays_correct(monkeypatch, caplog):
    monkeypatch.setenv("CXX", "no-such-compiler")
    compiled, inputs = (
        torch.compile(chain, backend="hotloop", options=FIRST),
        (torch.randn(3, 7), torch.randn(7)),
    )
    for _ in range(2):
        torch.testing.assert_close(compiled(*inputs), chain(*inputs))
    assert "no-such-compiler" in caplog.text


@pytest.mark.parametrize("options", [{"budget": -1}, {"budget": "soon"}, {"bugdet": 3}, {"freeze": "no"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(Exception, match=f"HotloopError: .*{next(iter(options))}"):
        torch.compile(chain, backend="hotloop", options=options)(torch.ones(2, 2), 1)


@pytest.mark.slow
def test_without_a_cache_folder_or_locks_the_kernel_is_still_built(monkeypatch, tmp_path):
    (tmp_path / "hotloop").mkdir()
    (tmp_path / "hotloop" / "headers").symlink_to(Cache("headers").folder)
    (tmp_path / "hotloop" / "kernels").touch()
    (tmp_path / "hotloop" / "locks" / f"{socket.gethostname()}.lock").mkdir(parents=True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    compiled, inputs = torch.compile(chain, backend="hotloop", options=FIRST), (torch.randn(3, 9), 0.5)
    for _ in range(2):
        torch.testing.assert_close(compiled(*inputs), chain(*inputs))
    assert "rsqrt" not in operators_of(lambda: compiled(*inputs))


def test_products_and_quotients_are_rounded_as_in_pytorch(tasks):
    def padded(scores, mask):
        for _ in range(3):
            scores = scores * 1.1 - 0.3
        whole = (scores * 3).floor() * 41
        return ((scores + mask) * 128**-0.5).softmax(-1), (whole / 41).floor()

    scores, mask = torch.randn(4, 32), torch.zeros(4, 1)
    mask[1] = torch.finfo(torch.float32).min
    compiled = torch.compile(padded, backend="hotloop", options=FIRST)
    compiled(scores, mask)
    torch.testing.assert_close(compiled(scores, mask), padded(scores, mask))
    assert not {"_softmax", "div"} & operators_of(lambda: compiled(scores, mask))


@pytest.mark.slow
def test_the_default_type_has_kernels_of_its_own(request, tasks):
    def scaled(counts):
        return ((counts * 0.1 + 1) * 3 - 2).abs() / 3

    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    for dtype in (torch.float32, torch.float64):
        torch.set_default_dtype(dtype)
        compiled, counts = torch.compile(scaled, backend="hotloop", options=FIRST), torch.arange(40)
        compiled(counts)
        torch.testing.assert_close(compiled(counts), scaled(counts))
        assert "abs" not in operators_of(lambda compiled=compiled, counts=counts: compiled(counts))


@pytest.mark.slow
def test_a_race_on_a_busy_machine_is_run_again_without_a_compiler(monkeypatch, capsys, tasks):
    def verdict(busy):
        monkeypatch.setattr(schedstat, "BUSY", busy)
        torch.compiler.reset()
        torch.compile(chain, backend="hotloop", options=FIRST | {"verbose": True})(torch.randn(7, 24), 0.7)
        return capsys.readouterr().err.partition("]")[2]

    assert "on a busy machine" in verdict(-1)
    tasks.clear()
    assert "faster" in (calm := verdict(1)) and "busy" not in calm
    assert verdict(-1) == calm and not tasks
