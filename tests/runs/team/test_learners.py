"""Every executor learns a toy task, and the controls fail it."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import hierwrap
import tests.runs.team.toys  # noqa: F401
from hierwrap.runs.config import Config, read_config
from hierwrap.runs.recipes import evaluate, train

Q_FAMILY, PPO_FAMILY = ["qmix", "vdn", "independent-q"], ["independent-ppo", "mappo", "sb3-ppo"]


def toy(env_id, executor, *changes, steps=150):
    config = Config(env_id, executor, steps=16 * steps, worlds=16)
    own = ["target_every=20", "batch_size=32"] if executor in Q_FAMILY else ["rollout=10"]
    return config.assigned(["width=16", "learning_rate=0.01", *own, *changes])


@pytest.mark.parametrize(
    ("executor", "variant"),
    [(name, "masked=true") for name in Q_FAMILY + PPO_FAMILY]
    + [(name, "continuous=true") for name in PPO_FAMILY]
    + [("sb3-ppo", "masked=false")],
)
def test_every_executor_learns_to_repeat_a_cue(executor, variant, tmp_path):
    result = train(toy("Cue-v0", executor, variant, steps=100), tmp_path)
    assert (result.success_rate, result.env_steps) == (1, 1600)


def test_an_untrained_executor_does_not(tmp_path):
    assert train(toy("Cue-v0", "qmix", steps=0), tmp_path).success_rate < 0.6


@pytest.mark.parametrize(
    ("executor", "recurrent"), [*((q, True) for q in Q_FAMILY), ("qmix", False)]
)
def test_only_a_recurrent_executor_remembers_a_cue(executor, recurrent, tmp_path):
    config = toy("Cue-v0", executor, "length=3", f"recurrent={recurrent}", "context=2", steps=200)
    rate = train(config, tmp_path).success_rate
    assert rate == 1 if recurrent else rate < 0.6


@pytest.mark.parametrize(("executor", "payoff"), [("qmix", 8), ("vdn", 7)])
def test_qmix_solves_the_two_step_game_and_vdn_cannot(executor, payoff, tmp_path):
    settings = "final_epsilon=1", "n_step=1", "gamma=0.99", "batch_size=64"
    config = toy("TwoStepGame-v0", executor, *settings, steps=500)
    assert train(config, tmp_path).mean_return == payoff


def navigation(executor, *changes):
    small = "steps=288", "worlds=4", "episodes=2", "max_steps=10", "epoch_length=24", "planner=rule"
    own = "buffer_size=120" if executor in Q_FAMILY else "rollout=12"
    return read_config("navigation").assigned([f"executor={executor}", *small, own, *changes])


class Killed(Exception):
    pass


@pytest.mark.parametrize(
    "config",
    [
        navigation("qmix"),
        navigation("vdn", "recurrent=true"),
        navigation("mappo"),
        navigation("sb3-ppo"),
    ],
    ids=lambda config: config.executor,
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(config, tmp_path):
    def kill(stage, done, total):
        if done > 0.8 * total:
            raise Killed

    whole = train(config, tmp_path / "whole")
    with pytest.raises(Killed):
        train(config, tmp_path / "broken", progress=kill)
    seen = []
    resumed = train(config, tmp_path / "broken", True, lambda stage, done, total: seen.append(done))
    assert min(seen) == 192
    assert (resumed.mean_return, resumed.env_steps) == (whole.mean_return, 288)
    first, second = (
        load_file(tmp_path / run / "executor.safetensors") for run in ("whole", "broken")
    )
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_a_saved_policy_acts_the_same_in_a_new_process(tmp_path):
    train(navigation("qmix", "recurrent=true"), tmp_path)
    script = f"""
import hierwrap
executor = hierwrap.load({str(tmp_path)!r}).executor
env = hierwrap.batched_env("HierNavigation-v0", 8, planner="rule")
obs, actions = env.reset(seed=0)[0], []
for _ in range(5):
    actions.append(executor(obs).tolist())
    obs = env.step(actions[-1])[0]
"""
    here = {}
    exec(script, here)
    there = subprocess.check_output([sys.executable, "-c", script + "print(actions)"], text=True)
    assert there.strip() == str(here["actions"])
    assert len(np.unique(here["actions"])) > 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("continuous=true", "these are continuous"),
        ("env_id=HierScienceWorld-v0", "A network cannot read"),
        ("evaluation.env_id=HierPassage-v0", "8 features .* needs .* 10 features"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused_before_anything_is_written(change, reason, tmp_path):
    with pytest.raises(hierwrap.HierwrapError, match=reason):
        train(navigation("qmix", change), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("env_id=HierPassage-v0", "are for 8 features and 9 discrete actions, but this run has 10"),
        ("executor=mappo", "are for qmix"),
        ("width=32", "another network"),
    ],
)
def test_a_checkpoint_for_other_spaces_is_refused(change, reason, tmp_path):
    train(config := navigation("qmix", "steps=0"), tmp_path)
    with pytest.raises(hierwrap.HierwrapError, match=reason):
        evaluate(config.assigned([change]), tmp_path)
