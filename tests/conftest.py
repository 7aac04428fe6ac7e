"""Fixtures for all tests: caches of their own, and a quick way to run an SDFG."""

import json
import os
import shutil
import subprocess

import pytest

from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.call import call
from hotloop.measure.source import generate_source
from hotloop.support.cache import Cache
from hotloop.support.worker import collect_seldom

pytest.register_assert_rewrite("tests.schedule.checks")


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="Run the model set instead of the tests.")
    parser.addoption("--release", action="store_true", help="Add the sweeps that repeat covered cases.")
    parser.addoption("--benchmark-dir", default="results/benchmark", help="For its table and records.")


def pytest_configure(config):
    collect_seldom()
    config.addinivalue_line("markers", "model_set: runs only with --benchmark")
    config.addinivalue_line("markers", "slow: left out of `make test`, unless ARGS is '-m slow'")
    config.addinivalue_line(
        "markers", "release: repeats a covered case or takes long, so only `make release-check` runs it"
    )
    if config.getoption("benchmark") and config.getoption("numprocesses", None):
        raise pytest.UsageError("--benchmark needs the machine to itself. Leave out -n.")


def pytest_collection_modifyitems(config, items):
    items[:] = [
        item for item in items if bool(item.get_closest_marker("model_set")) == config.getoption("benchmark")
    ]
    items[:] = [
        item for item in items if config.getoption("release") or not item.get_closest_marker("release")
    ]


@pytest.fixture(scope="session", autouse=True)
def cache_home(tmp_path_factory):
    """An empty cache, except for the precompiled header, which takes seconds to make."""
    home = tmp_path_factory.mktemp("cache")
    (home / "hotloop").mkdir()
    (home / "hotloop" / "headers").symlink_to(Cache("headers").folder.absolute())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(home))
        yield home


@pytest.fixture(scope="session")
def build_sdfgs(cache_home):
    """`build_sdfgs(sdfgs)` validates them and gives their binaries, built in batches.

    With `saved`, each is first saved and loaded, as a user gets it.
    """

    def run(sdfgs, saved=False):
        sdfgs = [
            type(sdfg).from_json(json.loads(json.dumps(sdfg.to_json()))) if saved else sdfg for sdfg in sdfgs
        ]
        sources = [generate_source(sdfg, validate=True) for sdfg in sdfgs]
        binaries = build(sources, jobs=min(2, len(os.sched_getaffinity(0))))
        assert all(isinstance(binary, Binary) for binary in binaries), binaries
        return binaries

    return run


@pytest.fixture(scope="session")
def run_sdfg(build_sdfgs):
    """`run_sdfg(sdfg, inputs, symbols)` gives every array argument and result. It modifies nothing."""
    return lambda sdfg, inputs, symbols=None: call(build_sdfgs([sdfg])[0], inputs, symbols)


@pytest.fixture(scope="session")
def require():
    """`require(condition, reason)` skips a test that lacks something optional, but fails it in CI."""

    def check(condition, reason):
        if not condition:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def namespaces():
    """Skips where a process cannot have mounts and a network of its own, as in most containers."""
    probe = ["unshare", "--net", "--mount", "--pid", "--fork", "mount", "-t", "tmpfs", "tmpfs", "/run"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs root, with the right to make namespaces")
