import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from hierwrap.core.errors import InputError
from hierwrap.envs.text.leaks import Leak
from hierwrap.envs.textcraft import TextCraft, TextCraftTask
from hierwrap.envs.textcraft.experts import counting_expert, stack_expert
from hierwrap.envs.textcraft.flat import goals
from hierwrap.runs.config import read_config
from hierwrap.runs.text.evaluation import run_protocol
from hierwrap.runs.text.samples import planner_samples
from hierwrap.runs.trainer import evaluate

TASK = TextCraftTask()


def test_the_goals_are_the_benchmarks():
    assert Counter(depth for _, depth in goals()) == {2: 291, 3: 117, 4: 11}


def test_a_seed_gives_the_same_episode_in_any_process_and_order():
    code = "from hierwrap.envs.textcraft import *; print(TextCraft().reset(seed=5)[0], end='')"
    other = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    env = TextCraft()
    assert [env.reset(seed=seed)[0] for seed in (5, 1, 5)][::2] == [other, other]


def test_no_held_out_goal_is_a_training_or_dev_task():
    seeds = {
        s: [v for t in TASK.tasks for v in TASK.variations(t, s)] for s in ("train", "dev", "test")
    }
    train, dev = ({seed % 419 for seed in seeds[split]} for split in ("train", "dev"))
    assert sorted(seeds["test"]) == list(range(200))
    assert not train & dev
    assert train | dev == set(range(419)) - set(range(1, 200, 2))
    leaked, fair = (TASK.demonstrate(("", s), [], None, None)[0] for s in (419 + 31, 30))
    assert TASK.imports.leak(leaked) is Leak.TEST
    assert TASK.imports.leak(fair) is None


def test_the_expert_recovers_from_noise_and_is_lost_without_its_turn():
    plays = [
        TASK.demonstrate(("depth-3", seed), ["noisy", "failing"], np.random.default_rng(0), None)
        for seed in range(20, 30)
    ]
    demos, noisy, failing = (np.mean([e.score for e in kind]) for kind in zip(*plays, strict=True))
    assert demos == 100
    assert noisy >= 90
    assert failing < noisy


def test_the_stack_expert_counts_its_batches_and_no_command_fails():
    task = TextCraftTask("raw-stack?task_lines=4")
    (demo,) = task.demonstrate(("depth-4", 419), [], None, None)
    replies = [sample["reply"] for sample in planner_samples(task, demo)]
    assert replies[:2] == [
        "obtain 1 cyan banner",
        "craft 1 cyan banner using 6 cyan wool, 1 stick; obtain 6 cyan wool; obtain 1 stick",
    ]
    dye = "craft 2 cyan dye using 1 blue dye, 1 green dye 3 times"
    assert f"{dye}; obtain 3 blue dye; obtain 3 green dye" in replies
    crafts = [step for step in demo.steps if step.action.startswith("craft")]
    assert all(step.observation.startswith("Crafted") for step in crafts)


def test_the_stack_expert_makes_up_for_an_ingredient_that_runs_short():
    env = TextCraftTask("raw-stack").flat_env()
    obs, info = env.reset(seed=419 + 128)  # an acacia boat
    actions = []
    while not info["is_success"] and len(actions) < 20:
        _, action = stack_expert(obs, info)
        actions.append("inventory" if len(actions) == 2 else action.removesuffix(" [done]"))
        obs, *_, info = env.step(actions[-1])
    assert actions[2:7] == [
        "inventory",
        *["craft 4 acacia planks using 1 acacia logs"] * 2,
        "get 500 acacia logs",
        "craft 4 acacia planks using 1 acacia logs",
    ]
    assert info["is_success"]


def test_rewording_keeps_a_plan_within_the_listed_commands_and_off_held_out_goals():
    demos = [TASK.demonstrate(("", seed), [], None, None)[0] for seed in range(300, 340)]
    augment = TASK.training.augment(demos)
    rng = np.random.default_rng(0)
    asked = set()
    for demo in demos * 20:
        reword = augment(demo, demo.description, rng)
        task = reword(demo.description)
        assert reword(demo.steps[-1].action).partition(" using ")[0] in task
        assert TASK.imports.leak(replace(demo, description=task)) is not Leak.TEST
        asked.add(task.splitlines()[-1])
    assert len(asked) > 5 * len(demos)


def test_the_registered_id_follows_the_experts_subgoals():
    env = gym.make("HierTextCraft-v0", planner="rule")
    obs, info = env.reset(seed=30)
    while not info["is_success"]:
        subgoal, action = counting_expert(obs, info)
        assert obs["subgoal"] == subgoal
        obs, _, _, truncated, info = env.step(action)
        assert not truncated


def test_the_protocol_reports_held_out_goals_and_depths():
    def crafter(turns):
        return [turn.subgoal for turn in turns]

    result = run_protocol(crafter, episodes=6, planner="rule", env_id="HierTextCraft-v0")
    assert set(result.details["topics"]) == {"Held out", "Not held out"}
    assert (len(result.details["tasks"]), result.score) == (6, 0)


@pytest.mark.parametrize("preset", ["textcraft", "textcraft-multi2"])
def test_the_shipped_models_craft_dev_goals_by_themselves(preset):
    keys = ["split=dev", "task=depth-2", "episodes=1"]
    result = evaluate(read_config(preset).assigned(keys))
    assert result.success_rate == 1
    assert set(result.details["subgoal_sources"]) == {"llm"}


def test_another_view_has_no_shipped_weights():
    with pytest.raises(InputError, match=r"ships no .* Train one"):
        evaluate(read_config("textcraft").assigned(["prompt=raw"]))
