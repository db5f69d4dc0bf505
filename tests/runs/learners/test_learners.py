"""Every executor learns a toy task, and the controls fail it."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory, LRSchedulerFactoryLinear
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic

import hierwrap
import tests.runs.learners.toys  # noqa: F401
from hierwrap.runs.config import Config, read_config
from hierwrap.runs.trainer import evaluate, train

Q_FAMILY, PPO_FAMILY = ["qmix", "vdn", "independent-q"], ["independent-ppo", "mappo", "sb3-ppo"]
OFF_POLICY = [*Q_FAMILY, "dqn", "sac"]


def toy(env_id, executor, *changes, steps=150):
    config = Config(env_id, executor, steps=16 * steps, worlds=16, pictures=False)
    own = ["batch_size=32"] if executor in OFF_POLICY else ["rollout=10"]
    own += ["target_every=20"] if executor in (*Q_FAMILY, "dqn") else []
    return config.assigned(["width=16", "learning_rate=0.01", *own, *changes])


@pytest.mark.parametrize(
    ("executor", "continuous"),
    [(name, False) for name in OFF_POLICY + PPO_FAMILY] + [(n, True) for n in [*PPO_FAMILY, "sac"]],
)
def test_every_executor_learns_to_read_its_subgoal(executor, continuous, tmp_path):
    result = train(toy("Orders-v0", executor, f"continuous={continuous}", steps=100), tmp_path)
    assert (result.success_rate, result.env_steps) == (1, 1600)


@pytest.mark.parametrize("executor", ["qmix", "mappo"])
def test_without_a_planner_that_task_is_lost(executor, tmp_path):
    assert train(toy("Orders-v0", executor, "planner=none", steps=100), tmp_path).success_rate < 0.6


@pytest.mark.parametrize("executor", [*Q_FAMILY, *PPO_FAMILY, "dqn"])
def test_an_executor_learns_among_the_actions_that_a_mask_allows(executor, tmp_path):
    assert train(toy("Cue-v0", executor, "masked=true", steps=100), tmp_path).success_rate == 1


def test_only_a_central_critic_finds_the_reward_under_a_windfall(tmp_path):
    def rates(executor):
        configs = [toy("Windfall-v0", executor, f"seed={s}", "entropy=0.1") for s in range(3)]
        return [train(c, tmp_path / executor / str(c.seed)).success_rate for c in configs]

    central, independent = rates("mappo"), rates("independent-ppo")
    assert min(central) == 1 and np.mean(independent) < 0.8, (central, independent)


def test_fewer_steps_than_worlds_are_refused(tmp_path):
    with pytest.raises(hierwrap.HierwrapError, match="steps=15 is less than one step of all 16"):
        train(toy("Cue-v0", "qmix", "steps=15"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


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


def own_ppo(observation_space, action_space, settings):
    """Tianshou's stock networks, with a schedule and statistics for a checkpoint to hold."""

    def body():
        return Net(state_shape=observation_space.shape, hidden_sizes=[settings.width])

    actor = DiscreteActor(preprocess_net=body(), action_shape=action_space.n, softmax_output=False)
    return PPO(
        policy=DiscreteActorPolicy(actor=actor, action_space=action_space, deterministic_eval=True),
        critic=DiscreteCritic(preprocess_net=body()),
        optim=AdamOptimizerFactory(lr=settings.learning_rate).with_lr_scheduler_factory(
            LRSchedulerFactoryLinear(
                max_epochs=1, epoch_num_steps=100, collection_step_num_env_steps=1
            )
        ),
        eps_clip=settings.clip,
        return_scaling=True,
    )


hierwrap.register_executor("own-ppo", own_ppo, actions="discrete", settings={"clip": 0.2})


def test_a_registered_executor_learns_evaluates_and_loads(tmp_path):
    config = toy("Orders-v0", "own-ppo", "width=32")
    assert train(config, tmp_path).success_rate == evaluate(config, tmp_path).success_rate == 1
    obs, info = hierwrap.batched_env("Orders-v0", 8).reset(seed=0)
    assert (hierwrap.load(tmp_path).executor(obs) == info["hidden"]).all()


def test_a_bad_registration_is_named(tmp_path):
    with pytest.raises(hierwrap.HierwrapError, match="not taken"):
        hierwrap.register_executor("QMIX", own_ppo)
    with pytest.raises(
        hierwrap.HierwrapError, match=r"\(observation_space, action_space, settings"
    ):
        hierwrap.register_executor("bad", lambda settings: None)
    hierwrap.register_executor("bad", lambda *_: None)
    with pytest.raises(hierwrap.HierwrapError, match="built None"):
        train(toy("Orders-v0", "bad"), tmp_path)


def navigation(executor, *changes):
    small = "steps=288", "worlds=4", "episodes=2", "max_steps=10", "epoch_length=24", "planner=rule"
    own = "buffer_size=120" if executor in OFF_POLICY else "rollout=12"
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
        navigation("dqn", "target_every=7"),
        navigation("sac", "continuous=true", "sharing=separate"),
        navigation("own-ppo", "clip=0.1"),
    ],
    ids=lambda config: config.executor,
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(config, tmp_path):
    def kill(stage, done, total):
        if stage == "train" and done > 0.8 * total:
            raise Killed

    whole = train(config, tmp_path / "whole")
    with pytest.raises(Killed):
        train(config, tmp_path / "broken", progress=kill)
    seen = []
    resumed = train(config, tmp_path / "broken", True, lambda *report: seen.append(report))
    assert seen[0] == ("train", 192, 288)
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
        ("env_id=HierScienceWorld-v0", "A network cannot write"),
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
