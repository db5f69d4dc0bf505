"""A trained pair is asked as it was taught, and a setting either acts or is refused."""

import json
import shutil

import gymnasium as gym
import pytest
import tomli_w

import hierwrap
from hierwrap.core.errors import InputError
from hierwrap.envs.text.raw_view import RawTranslator
from hierwrap.envs.text.trained_views import VIEW_FILE, planner_view, read_view
from hierwrap.envs.text.transcript import Transcript
from hierwrap.envs.text.views import RAW_PROMPTS
from hierwrap.policies.llm import backbone
from hierwrap.runs.config import Config, read_config
from hierwrap.runs.text.agents import env_arguments, make_player, text_task
from hierwrap.runs.text.playing import Turn
from hierwrap.runs.text.unused_settings import refuse_impossible, refuse_unused
from hierwrap.runs.trainer import evaluate, train
from tests.policies.llm.test_server import server  # noqa: F401
from tests.policies.llm.tiny import tiny_model
from tests.runs.text.quests import ID, register  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore:The planner")

TAUGHT = "prompt=raw-long", "whole_plan=true", "max_tokens=2"


def config(*assignments):
    budgets = dict.fromkeys(["planner_tokens", "review_tokens", "executor_tokens", "rl_tokens"], 50)
    settings = {"model": tiny_model(), "variations": 1, "rl": {"hidden": [4]}, **budgets}
    base = Config(ID, "multi2", steps=0, episodes=1, worlds=1, settings={"multi2": settings})
    return base.assigned(["retries=0", *assignments])


@pytest.fixture(autouse=True)
def quest(register):
    register(max_steps=3, max_score=3)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return tmp_path_factory.mktemp("trained")


@pytest.fixture
def run(quest, trained, tmp_path):
    """Return a copy of a run, which is trained once."""
    train(config(*TAUGHT), trained, resume=True)
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture(params=["with view.json", "as release 0.1.0 stored it"])
def any_run(request, run):
    if request.param != "with view.json":
        for path in run.glob(f"*/{VIEW_FILE}"):
            path.unlink()
    return run


def template_of(env):
    return env.get_wrapper_attr("hierarchy").translator.template


def test_a_loaded_planner_gets_the_view_and_the_queue_of_its_training(any_run):
    env = gym.make(ID, planner=hierwrap.load(any_run).planner)
    assert template_of(env) == RawTranslator(RAW_PROMPTS["raw-long"], queue=True).template


def test_an_adapter_keeps_its_view_away_from_its_run(run, tmp_path):
    moved = shutil.copytree(run / "planner", tmp_path / "moved")
    env = gym.make(ID, planner=f"lora:{moved}")
    assert template_of(env) == RawTranslator(RAW_PROMPTS["raw-long"], queue=True).template


@pytest.mark.parametrize("other", [{"prompt": "raw"}, {"queue": False}])
def test_a_planner_is_refused_another_view(any_run, other):
    with pytest.raises(InputError, match="was trained"):
        gym.make(ID, planner=f"lora:{any_run / 'planner'}", **other)


@pytest.mark.parametrize(
    "changes", [["prompt=raw"], ["prompt=raw", "planner=rule"], ["whole_plan=false"]]
)
def test_an_evaluation_under_another_view_is_refused(any_run, changes):
    with pytest.raises(InputError, match=r"trained (on prompt='raw-long'|with whole_plan)"):
        evaluate(config(*TAUGHT, *changes), any_run)


def test_training_is_refused_if_its_evaluation_would_change_the_view(tmp_path):
    with pytest.raises(InputError, match="cannot read prompt='raw-long'"):
        train(config().updated({"evaluation": {"env": {"prompt": "raw-long"}}}), tmp_path)


@pytest.mark.parametrize("text", ["{", "[]", '{"format": 2}', '{"format": 1, "prompt": 3}'])
def test_a_damaged_view_is_an_error_that_names_its_file(text, tmp_path):
    (tmp_path / VIEW_FILE).write_text(text)
    with pytest.raises(InputError, match=VIEW_FILE):
        read_view(tmp_path, "raw")


SHIPPED = ["scienceworld", "scienceworld-raw", "textcraft", "textcraft-multi2"]


@pytest.mark.parametrize("preset", SHIPPED)
def test_a_shipped_planner_has_the_view_of_its_preset(preset):
    shipped = read_config(preset)
    task = text_task(shipped)
    view = planner_view(f"lora:{task.adapters['planner']}", None, None, "other")
    assert view == (task.prompt, shipped.executor_settings.whole_plan)


@pytest.mark.parametrize(("preset", "room"), list(zip(SHIPPED, [32, 200, 34, 300], strict=True)))
def test_a_shipped_preset_plays_as_it_was_published(preset, room):
    shipped = read_config(preset)
    refuse_impossible(shipped, None)
    (llm,) = make_player(shipped, None)._models
    assert (llm.max_tokens, llm._dtype) == (room, "float32")


def test_a_raw_planner_is_refused_beside_a_prepared_executor():
    mixed = read_config("scienceworld").assigned(["planner=lora:scienceworld-raw-v1"])
    with pytest.raises(InputError, match="trained on prompt='raw-short'"):
        env_arguments(mixed, None)


def test_a_prepared_executor_refuses_a_raw_environment():
    player = make_player(read_config("scienceworld"), None)
    with pytest.raises(InputError, match="reads the prepared view"):
        player([Turn(0, "go", Transcript("Task.", (("", ""),)), ())])


def test_an_adapter_has_room_for_the_longest_reply_that_it_was_taught(run):
    (llm,) = hierwrap.load(run).executor._models
    taught = json.loads((run / "executor" / VIEW_FILE).read_text())["reply_tokens"]
    assert llm.max_tokens == taught > len("dig")


def test_less_room_than_an_adapter_needs_is_refused(run):
    with pytest.raises(InputError, match="would cut off"):
        evaluate(config(*TAUGHT, "max_tokens=1"), run)


@pytest.mark.parametrize(
    "setting",
    [
        "constrain=true",
        "break_loops=true",
        "tours=5",
        "rename=0.9",
        "protocol_weight=2",
        "env_workers=2",
        "evaluation.settings.multi2.constrain=true",
    ],
)
def test_training_refuses_what_cannot_act_in_this_environment(setting, tmp_path):
    with pytest.raises(InputError, match="cannot take effect"):
        train(config(setting), tmp_path)


def test_evaluation_refuses_a_remedy_that_cannot_act(run):
    with pytest.raises(InputError, match="break_loops=True cannot take effect"):
        evaluate(config(*TAUGHT, "break_loops=true"), run)


def test_a_temperature_that_a_server_would_never_get_is_refused():
    with pytest.raises(InputError, match=r"temperature=0\.7 cannot take effect"):
        evaluate(config("model=openai:echo", "temperature=0.7"))


@pytest.mark.parametrize("command", ["eval", "resume"])
def test_a_run_that_was_stored_with_an_idle_setting_still_works(run, command):
    stored = config(*TAUGHT, "break_loops=true")
    (run / "config.toml").write_text(tomli_w.dumps(stored.to_table()))
    for name in ("result.json", "protocol.json", "episodes.jsonl"):
        (run / name).unlink()
    result = evaluate(stored, run) if command == "eval" else train(stored, run, resume=True)
    assert result.episodes == 1


@pytest.mark.parametrize(
    ("given", "training"),
    [
        ("trials=3", True),
        ("patience=3", False),
        ("context_characters=5000 executor=react", False),
        ("online.rounds=2", True),
        ("rl.rank=4", True),
        ("rl.beta=9", False),
        ("executor=multi2-sft rl_tokens=7", True),
        ("executor=single whole_plan=true", True),
        ("executor=glider executor_sft.epochs=2", True),
        ("executor=react variations=3", True),
        ("data=somewhere noisy=3", True),
        ("model=other", False),
        ("model=openai:echo max_tokens=500", False),
    ],
)
def test_a_key_that_one_command_would_not_read_is_refused(given, training):
    with pytest.raises(InputError, match="cannot take effect"):
        refuse_unused(config(*given.split()), config(), training)


@pytest.mark.parametrize("executor", ["single", "multi2-sft", "glider", "react"])
def test_a_presets_own_keys_pass_under_any_executor(executor):
    preset = read_config("textcraft-multi2")
    assert refuse_unused(preset.updated({"executor": executor}), preset, training=True) is None


def test_an_evaluation_cannot_hide_that_test_data_was_allowed(run):
    stored = config(*TAUGHT, "allow_test_data=true")
    (run / "config.toml").write_text(tomli_w.dumps(stored.to_table()))
    assert "test data in training" in evaluate(config(*TAUGHT), run).protocol


def test_react_sends_a_server_no_more_than_context_characters(server):
    served = config("executor=react", "model=openai:echo", "context_characters=1000")
    turn = Turn(0, "", Transcript("Task.", (("", "x" * 5000),)), ())
    make_player(served, None)([turn])
    assert 500 < json.dumps(server.requests[0]).count("x") < 1000


@pytest.mark.parametrize(
    "settings",
    [["dtype=bfloat16"], [f"{s}.dtype=bfloat16" for s in ("planner_sft", "executor_sft", "rl")]],
)
def test_bfloat16_loads_one_copy_of_the_model(settings, monkeypatch, tmp_path):
    loaded = []
    load_model = backbone.load_model

    def note(source, dtype):
        loaded.append(dtype)
        return load_model(source, dtype)

    monkeypatch.setattr(backbone, "load_model", note)
    model = shutil.copytree(tiny_model(), tmp_path / "model")
    online = "executor=multi2-online", "online.rounds=1", "online.episodes=1"
    train(config(f"model={model}", "temperature=0.5", *online, *settings), tmp_path / "run")
    assert loaded == ["bfloat16"]


def test_a_greedy_planner_plays_in_the_runs_dtype(run):
    arguments = env_arguments(config(*TAUGHT, "dtype=bfloat16"), run)
    assert arguments["planner"].endswith("?dtype=bfloat16")


def test_an_evaluation_that_began_in_float32_goes_on_in_it(run):
    stored = config(*TAUGHT, "rl.dtype=bfloat16")
    out = run.parent / "out"
    begun = evaluate(config(*TAUGHT), run, out)
    (out / "config.toml").write_text(tomli_w.dumps(stored.to_table()))
    assert evaluate(stored, run, out).details["executor"] == begun.details["executor"]
