import os
import tomllib

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import hierwrap
from hierwrap.core.errors import InputError
from hierwrap.registry.executors import EXECUTORS
from hierwrap.registry.shipped import presets
from hierwrap.runs.config import read_config
from hierwrap.runs.folder import latest_folder
from hierwrap.runs.studies import expand, read_seeds
from hierwrap.runs.tables import read_assignment

CLEAN = """env_id = "HierPassage-v0"
executor = "qmix"
summary = "déjà vu"
[settings.qmix]
gamma = 0.5
"""


def read(content, tmp_path):
    path = tmp_path / "my config.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(path)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("qmix", "QMIX").replace("gamma", "Gamma").replace("HierP", "hierp"),
    ],
    ids=["BOM", "CRLF", "case"],
)
def test_a_config_reads_the_same_however_it_was_saved(saved, tmp_path):
    assert read(saved, tmp_path) == read(CLEAN, tmp_path)
    assert read(saved, tmp_path).executor_settings.gamma == 0.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("stpes = 5\n" + CLEAN, "Did you mean 'steps'"),
        (CLEAN.replace("gamma", "gama"), "Did you mean 'gamma'"),
        (CLEAN.replace("0.5", "1.5"), "gamma must be from 0 to 1"),
        ('steps = "many"\n' + CLEAN, "steps must be of type int"),
        (CLEAN + "[evaluation]\nplaner = 'rule'", "Did you mean 'planner'"),
        ("format = 3\n" + CLEAN, "Upgrade hierwrap"),
        ("executor = 'qmix'", "'env_id' is missing"),
        (CLEAN + "= 3", "line 6"),
        (CLEAN.encode("utf-16")[:-1], "Save it as UTF-8"),
        ("#" * 1_000_001, "larger than"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("a" + ".a" * 100_000 + " = 1", "nested too deeply"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_config_is_refused_with_the_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(content, tmp_path).for_evaluation().to_table()


@pytest.mark.parametrize("name", presets())
def test_a_stored_preset_reads_back_as_the_same_run(name, tmp_path):
    table = read_config(name).to_table()
    assert read(tomli_w.dumps(table), tmp_path).to_table() == table


def test_set_finds_the_owner_of_a_bare_key():
    changes = ["Worlds=8", "gamma=0.5", "n_agents=3", "evaluation.planner=lora:a=b"]
    config = read_config("navigation").assigned(changes)
    assert (config.worlds, config.executor_settings.gamma, config.env) == (8, 0.5, {"n_agents": 3})
    assert config.for_evaluation().planner == "lora:a=b"


@pytest.mark.parametrize(
    ("preset", "task"), [("scienceworld", "find-plant"), ("textcraft", "depth-2")]
)
def test_an_environments_argument_is_no_slip_for_a_setting_of_a_like_name(preset, task):
    assert read_config(preset).assigned([f"task={task}"]).env["task"] == task


def test_an_executors_own_table_outranks_its_familys(tmp_path):
    vdn = CLEAN.replace('= "qmix"', '= "vdn"')
    assert read(vdn, tmp_path).executor_settings.gamma == 0.5
    assert read(vdn + "[settings.vdn]\ngamma = 0.7", tmp_path).executor_settings.gamma == 0.7


@given(st.integers() | st.floats(allow_nan=False) | st.booleans() | st.text("abc:/ é", min_size=1))
def test_a_value_reads_as_toml_writes_it(value):
    assert read_assignment(tomli_w.dumps({"v": value})) == ("v", value)


KEYS = st.sampled_from(["env", "settings", "evaluation", "steps", "qmix", "gamma", "executor", ""])
VALUES = st.sampled_from(["1", "-1", "x", "[1]", "{a=1}", "true", "1e99", "nan", "", "1979-05-27"])


@given(st.lists(st.tuples(st.lists(KEYS, min_size=1, max_size=3), VALUES), max_size=3))
def test_any_assignment_is_applied_or_refused(assignments):
    try:
        config = read_config("navigation").assigned(f"{'.'.join(k)}={v}" for k, v in assignments)
        assert tomllib.loads(tomli_w.dumps(config.for_evaluation().to_table()))["format"] == 2
    except InputError as error:
        assert len(str(error)) < 600


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 9)), min_size=1, max_size=5))
def test_ranges_of_seeds_read_as_their_members(spans):
    text = ", ".join(f"{first}-{first + more}" if more else str(first) for first, more in spans)
    assert set(read_seeds(text)) == {first + i for first, more in spans for i in range(more + 1)}


@pytest.mark.parametrize("text", ["", "4-0", "a", "1,,2", "0-99999999999"])
def test_bad_seeds_are_refused(text):
    with pytest.raises(InputError, match=r"as in 0-4|the limit"):
        read_seeds(text)


def test_a_sweeps_values_cannot_leave_the_studys_folder():
    (name,) = expand(read_config("navigation"), [0], ["planner=../../x"])
    assert name == "planner=..%2F..%2Fx/seed=0"


def test_a_registered_executors_setting_may_be_a_table():
    build = "hierwrap.policies.executors.dqn_sac:dqn"
    hierwrap.register_executor("2-tables", build, settings={"sizes": {"actor": 8}})
    assert EXECUTORS.pop("2-tables").settings_type().sizes == {"actor": 8}


def test_a_resume_without_a_folder_takes_only_that_presets_runs(tmp_path):
    for name in ("maze", "maze-2", "maze-3m"):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (len(name), len(name)))
    assert latest_folder(tmp_path, "maze") == tmp_path / "maze-2"


@pytest.mark.parametrize("spec", ["lora:{}", "LoRA: {}", "lora:{}?dtype=bfloat16"])
def test_a_config_knows_its_planners_folder_however_the_spec_is_written(spec, tmp_path):
    folder = tmp_path / "why?" / "planner"
    config = read_config("navigation").updated({"planner": spec.format(folder)})
    assert config.plans_with(folder)
