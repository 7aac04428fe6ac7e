import json
import re

import pytest
import yaml

from hotloop.experiment.workflow.config import complete
from hotloop.experiment.workflow.configfile import check_syntax
from hotloop.experiment.workflow.generation import fit_generator, generator_text
from hotloop.experiment.workflow.plan import make_plan
from hotloop.forge.config import parse_config
from hotloop.programs.suite import open_suite
from hotloop.support.errors import HotloopError


@pytest.fixture
def schema(root):
    return root / "workflow" / "schemas" / "config.schema.yaml"


@pytest.fixture
def plan(schema):
    return lambda text: make_plan(complete(yaml.safe_load(text), schema, "my.yaml"), "my.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tune: {budgett: 3}", "my.yaml: unknown key `tune.budgett`. Did you mean `budget`?"),
        ("suites: [{name: a, zzz: 1}]", "unknown key `suites[0].zzz`. The keys there are: name, path"),
        ("7: 1", "unknown key `7`"),
        ("tune: {mode: fast}", "tune.mode: 'fast' is not one of ['hybrid'"),
        ("tune: {budget: .nan}", "finite"),
        ("model: {epochs: many}", "model.epochs: 'many' is not of type 'integer'"),
        ("model: {test_share: 0.9}", "nothing to train on"),
        ("measure: {max_repeats: 2}", "min_repeats is above"),
        ("compare: {peers: [jax]}", "not one of ['numba', 'docc']"),
        ("generator: {profile: README.md}", "README.md: not a workload profile"),
        ("dataset: {stored: README.md}", "README.md: cut off, unreadable or not Parquet"),
        ("trace: {models: [resnet]}", "resnet: is no model"),
        ("trace: {models: [mlp, mlp]}", "would be called `mlp`"),
        ("trace: {folders: [{name: a, path: docs}]}", "holds no trace"),
        ("trace: {astra_sim: nowhere}", "nowhere: no such program"),
        ("threads: 0", "threads: 0 is less than the minimum"),
        ("{version: 2, novel: 1}", "newer hotloop"),
        ("suites: [{name: ../up}]", "It names a folder"),
        ("suites: [{name: a}, {name: a}]", "`a` in suites is already taken"),
        ("suites: [{name: a, kernels: [nope]}]", "no kernel `nope`"),
        ("suites: [{name: a, preset: XXL}]", "no preset `XXL`"),
        ("suites: [{name: a, path: nowhere}]", "no such folder"),
        ("suites: [{name: a, tune: false}]", "every suite has `tune: false`"),
        ("generator: {programs: 0}", "the dataset is empty"),
        ("generator: {file: nowhere.cfg}", "nowhere.cfg: no such file"),
        ("generator: {settings: {limit.wrok: 1}}", "Did you mean limit.work?"),
        ("dataset: {folders: [{name: a, path: nowhere}]}", "no such folder"),
    ],
)
def test_a_bad_config_names_cause_and_remedy(plan, text, message):
    with pytest.raises(HotloopError, match=re.escape(message)):
        plan(text)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a: 1\n\tb: 2", ":2: not valid YAML"),
        ("a:\n\xa0\xa0b: 2".encode(), ":2: .*no-break space"),
        ("a: 1\r\nb:\xa02".encode(), ":2: .*no-break space"),
        ("a: 1\nb: 2\u200b".encode(), ":2: .*zero width space"),
        ("a: 1\nb:\xa02".encode("cp1252"), "not UTF-8 text .line 2"),
        (b"a: 1\nb: \x002", ":2: not valid YAML"),
        (b"a: 1\nb: [2,\n\nc: 3", ":2: not valid YAML"),
        (b"a: {b: 1}\nc: 2\na: {d: 1}", ":3: `a` is set twice"),
        (b"", "no `key: value`"),
    ],
)
def test_a_broken_file_is_named(tmp_path, data, message):
    (tmp_path / "config.yaml").write_bytes(data)
    with pytest.raises(HotloopError, match=message):
        check_syntax(tmp_path / "config.yaml")


@pytest.mark.parametrize(
    "text", ['{\n\t"a": 1\n}', "a: my\xa0suite # \xa0\nb: '\xa0'", "a: &x {b: 1}\nc: *x"]
)
def test_an_unusual_file_is_accepted(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
    assert check_syntax(tmp_path / "config.yaml") is None


@pytest.mark.parametrize(
    ("text", "line"), [("seed: 1\ntune:\n  budgt: 5", 3), ("suites:\n- name: a\n- name: b\n  every: 0", 4)]
)
def test_a_bad_value_is_named_with_its_file_and_line(tmp_path, schema, text, line):
    (tmp_path / "first").write_text(text)
    (tmp_path / "last").write_text("threads: 1")
    with pytest.raises(HotloopError, match=f"first:{line}: "):
        complete(yaml.safe_load(text), schema, "both", [tmp_path / "first", tmp_path / "last"])


def test_numbers_may_come_as_text(schema):
    given = {
        "model": {"learning_rate": "1e-3"},
        "generator": {"programs": "1e2", "fit": "false", "file": "7"},
    }
    config = complete(given, schema, "my.yaml")
    assert config["model"]["learning_rate"] == 0.001
    assert (
        repr(config["generator"])
        == "{'programs': 100, 'first': 0, 'fit': False, 'profile': None, 'file': '7', 'settings': {}}"
    )


def test_selects_every_nth_kernel(plan):
    names = open_suite().names
    chosen = plan(f"suites: [{{name: a, every: 3, exclude: [{names[3]}]}}]")
    assert [name for _, name in chosen.tuned] == [names[0], *names[6::3]]


def test_more_programs_keep_the_full_shards(plan):
    few, more, other = (
        plan(f"{{seed: {s}, generator: {{programs: {n}}}}}") for s, n in [(0, 15), (0, 25), (1, 25)]
    )
    assert few.generated["generated-0000"] == more.generated["generated-0000"]
    assert [seed for shard in more.generated.values() for seed in shard] == list(range(25))
    assert min(other.generated["generated-0000"]) > 25


def test_a_suite_may_not_feed_the_dataset(plan, tmp_path, write_suite):
    suite = write_suite(tmp_path / "suite")
    (suite / "saved.sdfg").write_text("{}")
    config = {
        "suites": [{"name": "a", "path": str(suite)}],
        "dataset": {"folders": [{"name": "b", "path": str(tmp_path)}]},
    }
    with pytest.raises(HotloopError, match="must not train the model"):
        plan(json.dumps(config))


def test_generator_layers_win_key_by_key(tmp_path):
    (tmp_path / "mine.cfg").write_bytes(b"\xef\xbb\xbf# depth.1 = 9\r\ndepth.2 = 2\r\ndepth.3=2 // why\r\n")
    fitted = "depth.1 = 1\ndepth.2 = 1\ndepth.3 = 1\n"
    config = parse_config(generator_text(fitted, tmp_path / "mine.cfg", {"depth.3": 3}, "my.yaml"))
    assert [config[f"depth.{depth}"] for depth in (1, 2, 3)] == [1, 2, 3]


def keys(mapping, prefix=""):
    for key, value in mapping.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from keys(value, f"{prefix}{key}.")


def test_the_thesis_config_inherits_nothing_from_the_small_one(root):
    small, thesis = (
        yaml.safe_load((root / "config" / name).read_text()) for name in ("config.yaml", "thesis.yaml")
    )
    assert set(keys(small)) <= set(keys(thesis))


def test_the_reference_gives_every_key_with_its_default(root, schema):
    reference = (root / "config" / "README.md").read_text()

    def check(node):
        for key, part in node["properties"].items():
            inner = part.get("items", part)
            if key == "variants":  # Their keys are those of the model, whose values they inherit.
                assert set(node["properties"]) - set(inner["properties"]) == {
                    key,
                    "plugins",
                    "validation_share",
                    "test_share",
                }
                assert f"| `{key}` | [] |" in reference
            elif "properties" in inner:
                assert f"`{key}`" in reference
                check(inner)
            else:
                default = json.dumps(part.get("default", "required")).strip('"')
                assert f"| `{key}` | {default} |" in reference

    check(yaml.safe_load(schema.read_text()))


def test_a_share_of_the_shards_takes_fewer_threads(plan):
    text = "{threads: %d, generator: {programs: 12}, dataset: {shard_size: 1, fewer_threads_share: 0.34}}"
    assert list(plan(text % 6).fewer_threads.values()) == [1, 2, 4, 1]
    assert plan(text % 1).fewer_threads == {}


def test_a_stored_profile_with_a_number_that_is_none_is_named(root, tmp_path):
    profile = json.loads((root / "config" / "npbench_profile.json").read_text())
    profile["histograms"]["access pattern"]["identity"] = float("nan")
    (tmp_path / "mine.json").write_text(json.dumps(profile))
    with pytest.raises(HotloopError, match=r"mine\.json: .*access\.identity is 'nan'"):
        fit_generator(tmp_path / "mine.json")
