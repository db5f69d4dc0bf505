import json

import gymnasium as gym
import numpy as np
import pytest

import hierwrap
from hierwrap.core.errors import InputError
from hierwrap.envs.scienceworld import ScienceWorld
from hierwrap.envs.scienceworld.cutting import cut_by_rule
from hierwrap.envs.scienceworld.demonstrations import demonstrate, perturb
from hierwrap.envs.scienceworld.task import ScienceWorldTask
from hierwrap.policies.llm.sources import ADAPTER_WEIGHTS
from hierwrap.runs.config import read_config
from hierwrap.runs.progress import silent
from hierwrap.runs.text.datasets import write_dataset
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.text.training_data import TrainingData
from hierwrap.runs.trainer import evaluate, train
from tests.policies.llm.tiny import tiny_model

TASK = "lifespan-longest-lived"


def small(executor, **settings):
    """A config that plays the first train variation with a tiny model."""
    unbalanced = {"planner_tokens": 0, "executor_tokens": 0, "rl_tokens": 0, "review_tokens": 0}
    own = {"model": tiny_model(), "tours": 0, **unbalanced, **settings}
    run = {"executor": executor, "episodes": 1, "env": {"task": TASK, "split": "train"}}
    return read_config("scienceworld").updated({**run, "settings": {"multi2": own}})


@pytest.fixture(autouse=True)
def without_dev_episodes(monkeypatch):
    """A random model never ends an episode early, so its dev episodes would take minutes."""
    monkeypatch.setattr("hierwrap.runs.text.stages.evaluate_on_dev", lambda *_: None)
    monkeypatch.setattr("hierwrap.runs.text.kind.role_accuracy", lambda *_: {})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with ScienceWorld(TASK) as env:
        shown = cut_by_rule(demonstrate(env, TASK, 0))
        write_dataset(
            folder,
            ScienceWorldTask(),
            [shown, perturb(env, shown, "failing", np.random.default_rng(0))],
        )
    return folder


@pytest.mark.parametrize(
    ("executor", "adapters"),
    [
        ("multi2", {"planner", "executor-sft", "executor"}),
        ("glider", {"shared-sft", "shared"}),
        ("single", {"flat-sft", "flat"}),
    ],
)
def test_a_random_model_learns_to_solve_the_variation_it_was_shown(
    executor, adapters, data, tmp_path
):
    cloning = {"epochs": 150, "learning_rate": 1e-2, "rank": 16, "alpha": 32, "save_every": 999}
    config = small(executor, data=str(data), planner_sft=cloning, executor_sft=cloning)
    result = train(config, tmp_path)
    assert result.score == 100
    assert result.planner["fallbacks"] == 0
    assert {path.parent.name for path in tmp_path.glob(f"*/{ADAPTER_WEIGHTS}")} == adapters
    assert hierwrap.load(tmp_path).planner.startswith("none" if executor == "single" else "lora:")


def test_training_from_no_data_resumes_to_the_same_weights(tmp_path):
    def interrupt(stage, done, total):
        if stage == "executor-sft" and done == 2:
            raise KeyboardInterrupt

    budgets = {
        "planner_tokens": 500,
        "executor_tokens": 2000,
        "rl_tokens": 500,
        "review_tokens": 500,
    }
    config = small(
        "multi2",
        tasks=TASK,
        variations=1,
        tours=1,
        max_tokens=2,
        executor_sft={"save_every": 1},
        **budgets,
    ).updated({"planner": "rule"})
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "cut", progress=interrupt)
    assert train(config, tmp_path / "cut", resume=True).env_steps > 0
    train(config.assigned([f"data={tmp_path / 'cut' / 'data'}"]), tmp_path / "whole")
    cut, whole = ((tmp_path / run / "executor" / ADAPTER_WEIGHTS) for run in ("cut", "whole"))
    assert cut.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"executor": "glider"}, "ships no 'shared' adapter"),
        ({"executor": "react", "planner": "rule"}, "takes no subgoals"),
        ({"env_id": "HierPassage-v0"}, "plays HierScienceWorld-v0"),
        ({"settings": {"multi2": {"protocol": "multi"}}}, "Did you mean 'multi2'"),
        ({"settings": {"multi2": {"task_variations": {"boyl": 1}}}}, "Did you mean 'boil'"),
        ({"settings": {"multi2": {"rl": {"expectile": 2}}}}, "from 0 to 1"),
    ],
)
def test_a_config_that_cannot_work(changes, message):
    with pytest.raises(InputError, match=message):
        evaluate(read_config("scienceworld").updated(changes))


def test_some_tasks_can_have_another_number_of_variations(tmp_path):
    draws = {"variations": 2, "task_variations": {TASK: 1}, "noisy": 0, "failing": 0}
    config = small("multi2", tasks=f"{TASK},lifespan-shortest-lived", **draws)
    TrainingData(config, ScienceWorldTask(), tmp_path, silent).load()
    tasks = [episode.task for episode in read_episodes(tmp_path / "data" / "episodes.jsonl")]
    assert (len(tasks), tasks.count(TASK)) == (3, 1)


def test_a_corrupt_dataset_is_named_with_its_line(data, tmp_path):
    (tmp_path / "episodes.jsonl").write_text((data / "episodes.jsonl").read_text() + "{oops\n")
    with pytest.raises(InputError, match=r"episodes\.jsonl:3"):
        train(small("multi2", data=str(tmp_path)), tmp_path / "run")


@pytest.mark.parametrize("name", ["qwen", "llama", "gemma"])
def test_the_papers_presets_train_once_the_model_is_small(name, data, tmp_path):
    def stop(stage, done, total):
        if stage == "executor":
            raise KeyboardInterrupt

    changes = [f"model={tiny_model()}", f"data={data}", "device=cpu", "tours=0", "rl.hidden=[8]"]
    with pytest.raises(KeyboardInterrupt):
        train(read_config(f"multi2-{name}").assigned(changes), tmp_path, progress=stop)
    saved = json.loads((tmp_path / "planner" / "adapter_config.json").read_text())
    assert (saved["r"], saved["target_modules"], saved["lora_dropout"]) == (16, ["v_proj"], 0.05)


def test_the_shipped_agent_solves_a_dev_variation_in_the_registered_environment():
    from hierwrap.runs.text.agents import make_player

    player = make_player(read_config("scienceworld"), None)
    with gym.make("HierScienceWorld-v0", task="find-animal", split="dev", max_steps=30) as env:
        _, info = env.reset(options={"variation": 150})
        terminated = truncated = False
        while not (terminated or truncated):
            _, _, terminated, truncated, info = env.step(player.act(info))
    assert info["is_success"]
    assert info["subgoal_source"] == "llm"
