"""A user's environment trains under every learner whose algorithm allows it."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from PIL import Image

import hierwrap
from hierwrap.policies.executors.learners import tianshou_base
from hierwrap.policies.executors.learners.base import Budget
from hierwrap.runs.config import Config, read_config
from hierwrap.runs.numeric.executors import make_env, make_learner
from hierwrap.runs.planners.teaching import label_prompts
from hierwrap.runs.trainer import train
from tests.wrappers.spaces import Mirror, Mirrors

FINITE_ONLY, OTHERS = ["qmix", "dqn"], ["mappo", "sb3-ppo", "sac"]
PARTS = {"describe": lambda obs, info: "", "options": lambda obs, info: ["x", "y"]}
NESTED = spaces.Dict(
    cell=spaces.Tuple([spaces.Discrete(9, start=1), spaces.Discrete(2)]), word=spaces.Text(3)
)
IMAGE = spaces.Box(0, 255, (12, 12, 3), np.uint8)
FINITE = spaces.Tuple([spaces.MultiDiscrete([3, 2]), spaces.Discrete(2, start=-5)])
MIXED = spaces.Dict(throttle=spaces.Box(0, 1, (1,)), gear=spaces.Discrete(3))
pytestmark = pytest.mark.filterwarnings("ignore:.*(Overriding environment|is_success|fork)")


def config_for(make, executor, *changes, team=False, max_steps=4):
    wrapper = hierwrap.ParallelSubgoalWrapper if team else hierwrap.SubgoalWrapper

    def entry_point(planner="random", **arguments):
        return wrapper(make(**arguments), planner, max_steps=max_steps, **PARTS)

    hierwrap.register("Any-v0", entry_point, team=team)
    config = Config("Any-v0", executor, steps=24, worlds=2, episodes=2, pictures=False)
    return config.assigned(["width=8", "batch_size=4", *changes])


def trains_and_plays(config, folder):
    """Train, and play the loaded executor in the id's wrapper. The environments check actions."""
    assert train(config, folder).env_steps == 24
    executor, team = (
        hierwrap.load(folder).executor,
        hierwrap.registry.environments.find("Any-v0").team,
    )
    env = hierwrap.parallel_env("Any-v0") if team else gym.make("Any-v0")
    env.step(executor(*env.reset(seed=0)))
    return executor


@pytest.mark.parametrize(
    ("executor", "actions"),
    [(name, FINITE) for name in FINITE_ONLY + OTHERS]
    + [(name, MIXED) for name in OTHERS]
    + [("sb3-ppo", spaces.MultiDiscrete([3, 2])), ("independent-ppo", spaces.Box(0, 1, (1,)))],
    ids=lambda value: str(value)[:15],
)
def test_nested_spaces(executor, actions, tmp_path):
    trains_and_plays(config_for(lambda: Mirror(NESTED, actions), executor), tmp_path)


@pytest.mark.parametrize("executor", FINITE_ONLY + OTHERS)
def test_an_image_goes_through_convolutions(executor, tmp_path):
    acting = trains_and_plays(config_for(lambda: Mirror(IMAGE, FINITE), executor), tmp_path)
    assert any(isinstance(layer, torch.nn.Conv2d) for layer in acting.network.modules())


@pytest.mark.parametrize("executor", FINITE_ONLY)
def test_a_buffer_of_images_keeps_its_limit_in_longer_episodes(executor, monkeypatch):
    limit = 2**18
    monkeypatch.setattr(tianshou_base, "_MAX_IMAGE_BUFFER_BYTES", limit)
    config = config_for(lambda: Mirror(IMAGE, FINITE), executor, max_steps=50)
    env = make_env(config, config.worlds)
    learner = make_learner(config, env)
    learner.start(Budget(120, config.worlds, shortest_epoch=60, seed_of=lambda epoch: epoch))
    learner.learn(epoch=0)
    stored = sum(values.nbytes for values in learner.buffer.to_arrays().values())
    assert stored == pytest.approx(limit, rel=0.1)


@pytest.mark.parametrize(
    ("executor", "sharing"),
    [
        ("qmix", "shared"),
        ("qmix", "separate"),
        ("mappo", "shared"),
        ("mappo", "separate"),
        ("sb3-ppo", "agent-id"),
        ("dqn", "separate"),
    ],
)
def test_a_speaker_and_a_listener(executor, sharing, tmp_path):
    make = simple_speaker_listener_v4.parallel_env
    trains_and_plays(config_for(make, executor, f"sharing={sharing}", team=True), tmp_path)


@pytest.mark.parametrize("executor", OTHERS)
def test_agents_with_different_kinds_of_action(executor, tmp_path):
    pairs = [(NESTED, MIXED), (IMAGE, FINITE), (NESTED, MIXED)]
    trains_and_plays(config_for(lambda: Mirrors(pairs), executor, team=True), tmp_path)


@pytest.mark.parametrize(
    ("sharing", "can_differ"), [("shared", False), ("agent-id", True), ("separate", True)]
)
def test_twins_act_differently_only_if_they_are_told_apart(sharing, can_differ):
    twins = [(spaces.Discrete(1), spaces.Box(-1, 1, (3,)))] * 2
    config = config_for(
        lambda: Mirrors(twins), "mappo", f"sharing={sharing}", "planner=none", team=True
    )
    env = make_env(config, 1)
    first, second = make_learner(config, env).executor(env)(*env.reset())[0]
    assert (first != second).any() == can_differ


class OneLegalMove(Mirror):
    def __init__(self):
        super().__init__(spaces.Discrete(2), spaces.Discrete(5))

    def reset(self, **arguments):
        return super().reset(**arguments)[0], self._draw()

    def step(self, action):
        assert action == self.legal
        return *super().step(action)[:4], self._draw()

    def _draw(self):
        self.legal = self.np_random.integers(5)
        return {"action_mask": np.eye(5, dtype=np.int8)[self.legal]}


@pytest.mark.parametrize("executor", ["qmix", "dqn", "independent-ppo", "sb3-ppo"])
def test_a_mask_in_the_info_is_obeyed(executor, tmp_path):
    trains_and_plays(config_for(OneLegalMove, executor), tmp_path)


@pytest.mark.parametrize("make", [OneLegalMove, lambda: Mirror(NESTED, MIXED)])
def test_a_teacher_wanders_among_allowed_actions(make):
    def entry_point(planner):
        return hierwrap.SubgoalWrapper(make(), planner, rule=lambda *_: "y", max_steps=4, **PARTS)

    hierwrap.register("Any-v0", entry_point)
    (answers,) = label_prompts([Config("Any-v0", "qmix", steps=24, worlds=2)], "train", 0).values()
    assert answers == {"y": 8}


def test_maskable_ppo_obeys_it_on_both_wrappers():
    from sb3_contrib import MaskablePPO

    config_for(OneLegalMove, "sb3-ppo")
    rows = hierwrap.to_sb3(hierwrap.batched_env("Any-v0", 2))
    assert (
        MaskablePPO("MlpPolicy", rows, n_steps=8, batch_size=8, n_epochs=1).learn(16).num_timesteps
    )
    (env := gym.make("Any-v0")).reset(seed=0)
    assert env.get_wrapper_attr("action_masks")().argmax() == env.unwrapped.legal


def test_a_mixer_reads_a_state_that_has_no_declared_space():
    class Stateful(Mirror):
        def state(self):
            return np.float32([1, 2, 3])

    config = config_for(lambda: Stateful(NESTED, FINITE), "qmix")
    env = make_env(config, 2)
    assert make_learner(config, env).features.state_space.size == 3
    assert hierwrap.to_tianshou(env).reset()[0].state.tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("executor", "actions", "reason"),
    [
        ("qmix", MIXED, "these are continuous"),
        ("dqn", spaces.MultiBinary(20), "at most 10,000 actions"),
        ("sac", spaces.Box(-np.inf, np.inf, (1,)), "finite"),
    ],
)
def test_what_an_algorithm_cannot_do_is_refused(executor, actions, reason, tmp_path):
    with pytest.raises(hierwrap.HierwrapError, match=reason):
        train(config_for(lambda: Mirror(NESTED, actions), executor), tmp_path)


def test_a_run_films_a_users_environment_in_worker_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    train(
        config_for(lambda: gym.make("CartPole-v1"), "dqn", "pictures=true", "env_workers=2"),
        tmp_path,
    )
    with Image.open(tmp_path / "episodes.gif") as film:
        assert film.n_frames > 3 and film.size == (384, 256)


@pytest.mark.parametrize("assignment", ["N=5", "env.N=5"])
def test_an_argument_in_capitals_is_passed_on_as_typed(assignment):
    config = config_for(
        simple_spread_v4.parallel_env, "qmix", assignment, "Max_Cycles=3", team=True
    )
    env = make_env(config, 1)
    assert (len(env.agents), env.env.first.get_attr("max_cycles")) == (5, 3)


@pytest.mark.parametrize("key", ["N", "n"])
def test_a_named_argument_matches_in_any_case(key, tmp_path):
    def entry_point(planner="none", N=3, **arguments):
        return hierwrap.ParallelSubgoalWrapper(
            simple_spread_v4.parallel_env(N=N), planner, **arguments
        )

    hierwrap.register("Any-v0", entry_point, team=True)
    (path := tmp_path / "a.toml").write_text(
        f'env_id="Any-v0"\nexecutor="qmix"\n[ENV]\n{key}=5\nMAX_STEPS=7'
    )
    env = make_env(read_config(path), 1)
    assert (len(env.agents), env.max_steps) == (5, 7)
