"""Functions of ordinary scientific NumPy, which a model wrote without seeing the importer."""

import copy
from pathlib import Path

import pytest

import hotloop
from hotloop.dispatch import admission
from hotloop.programs.functions import function_files, load_call
from tests.jit.kernels import assert_same

FILES = function_files(Path(__file__).with_name("scientific"))
FILES |= function_files(Path(__file__).parents[2] / "benchmarks" / "functions")
LEFT_TO_PYTHON = {
    "ac_power_flow": "block",
    "airfoil_polar": "solve",
    "cox_regression": "argsort",
    "diffusion_tensor": "pinv",
    "dimuon_asymmetry": "bins",
    "empirical_variogram": "lstsq",
    "filtered_backprojection": "rfftfreq",
    "gait_joint_moments": "unwrap",
    "gnss_position": "solve",
    "ldpc_decode": "partition",
    "mixed_layer_depth": "nanargmax",
    "pairwise_fst": "unique",
    "permanova": "eigvalsh",
    "place_fields": "unique",
    "pls_calibration": "inv",
    "radiocarbon_spd": "arange",
    "rainflow_damage": "list",
    "range_doppler_cfar": "fft",
    "schmid_texture": "size",
    "site_occupancy": "solve",
    "solvent_accessible_area": "size",
    "tree_likelihood": "eigh",
    "truss_sizing": "setdiff1d",
    "wavepacket_tunnelling": "fftfreq",
    "welch_coherence": "rfft",
    "yin_pitch": "quantile",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.release] * (n % 8 > 0)) for n, name in enumerate(FILES)]
)
def test_the_kernels_match_numpy(name, monkeypatch):
    monkeypatch.setattr(admission, "_FAST_ENOUGH", 0)
    call = load_call(f"{FILES[name]}:{name}")
    function, wanted = hotloop.jit(call.function), call.function(*copy.deepcopy(call.args))
    for _ in range(2):
        got = function(*copy.deepcopy(call.args))
    if isinstance(wanted, dict):
        got, wanted = list(got.values()), list(wanted.values())
    assert_same(got, wanted, 1e-4 if name == "gru_classifier" else 1e-9)
    assert not any("the kernel" in reason for reason in function.reasons)
    assert LEFT_TO_PYTHON[name] in function.reasons[0] if name in LEFT_TO_PYTHON else not function.reasons
