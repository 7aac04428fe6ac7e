import re
from pathlib import Path

import pytest

from hotloop.forge.config import DEFAULTS, parse_config, read_config
from hotloop.support.errors import HotloopError


def test_reads_a_file_as_an_editor_saves_it(tmp_path):
    path = tmp_path / "my générateur.cfg"
    path.write_bytes(
        b"\xef\xbb\xbf# weights\r\narith.addf=7 // more\r\n\r\narith.mulf = -1\r\n_gen.seed = '12'\r\n"
    )
    config = read_config(path)
    assert (config["arith.addf"], config["arith.mulf"], config["_gen.seed"]) == (
        7,
        DEFAULTS["arith.mulf"],
        12,
    )
    assert parse_config(str(config)) == config


def test_keys_of_mlir_forge_without_a_meaning_get_one_warning():
    with pytest.warns(UserWarning, match="sdfg.scientific, scf.while, memref.copy") as caught:
        config = parse_config("sdfg.scientific = 1\nscf.while = 3\nmemref.copy = 0")
    assert len(caught) == 1
    assert config == read_config(None)


def test_default_prob_scales_the_ops_that_are_not_set():
    config = parse_config("_gen.defaultProb = 0\narith.addf = 1\narith.addi = 1\nscf.for = 1")
    assert [key for key, weight in config.weights("float").items() if weight] == ["arith.addf"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nnest.stensil = 1", "f:2: unknown key 'nest.stensil'. Did you mean nest.stencil"),
        ("CHANCE.TIMELOOP = 1", "Did you mean chance.timeLoop"),
        ("rank.1", "f:1: cannot read"),
        ("rank.1 = many", "rank.1 is 'many'"),
        ("rank.1 = nan", "rank.1 is 'nan'"),
        ("rank.1 = -2", "from 0"),
        ("chance.permuted = 30", "from 0 to 1"),
        ("rank.1 = 1\nrank.1 = 2", "f:2: rank.1 is set twice"),
        ("scf.for = 0\nscf.parallel = 0\naffine.for = 0", "are all 0"),
        ("limit.minBytes = 99999\nlimit.maxBytes = 9999", "minBytes is above"),
    ],
)
def test_bad_config(text, message):
    with pytest.raises(HotloopError, match=message):
        parse_config(text, "f")


def test_the_manual_names_every_key():
    words = set(re.findall(r"[\w.]+\w", (Path(__file__).parents[2] / "docs/generator.md").read_text()))
    numbered = ("extent.", "depth.", "rank.")
    assert not [k for k in DEFAULTS if not k.startswith(numbered) and not {k, k.partition(".")[2]} & words]
