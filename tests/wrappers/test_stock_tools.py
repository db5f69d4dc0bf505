"""Gymnasium, Stable-Baselines3 and Tianshou see a wrapped environment as they see a bare one.

Each test runs a tool on both and compares. The subgoal weight is 0 wherever rewards are compared.
"""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as vector_wrappers
from sb3_contrib.common.wrappers import ActionMasker, TimeFeatureWrapper
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common import env_checker, vec_env
from stable_baselines3.common.env_util import is_wrapped, make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, SubprocVectorEnv
from tianshou.utils.net.common import Net

import hierwrap
from tests.fakes import Corridors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*fork")

HORIZON = 6
STEPS = 30


class Drift(gym.Env):
    """A noisy point. Of its episodes under random actions, some terminate and some time out."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(-9, 9, (2,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        self.noise = 0.2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-0.5, 0.5, 2) + (options or {}).get("shift", 0)
        return np.float32(self.place), {"is_success": False}

    def step(self, action):
        self.place = np.clip(self.place + action + self.np_random.normal(0, self.noise, 2), -9, 9)
        won = bool(self.place[0] > 1)
        return np.float32(self.place), float(self.place[0]), won, False, {"is_success": won}

    def render(self):
        return np.full((8, 8, 3), 100 + 10 * self.place[0], np.uint8)


def wrap(env, **arguments):
    """Wrap any environment, with subgoals that change, and a reward that counts the steps."""
    parts = {
        "planner": "random",
        "describe": lambda obs, info: "Choose.",
        "options": lambda obs, info: ["left", "right"],
        "channel": hierwrap.OneHotChannel(["left", "right"]),
        "replan_every": 2,
        "subgoal_weight": 0,
    }
    return hierwrap.SubgoalWrapper(env, **parts | arguments)


def bare(**arguments):
    return gym.make("Drift-v0", **arguments)


def wrapped(**arguments):
    return gym.make("HierDrift-v0", **arguments)


def hier_drift(render_mode=None, **arguments):
    return wrap(bare(render_mode=render_mode), **arguments)


def three_pushes(env):
    return wrappers.TransformAction(env, lambda a: np.float32([a - 1]), gym.spaces.Discrete(3))


gym.register("Drift-v0", Drift, max_episode_steps=HORIZON)
hierwrap.register("HierDrift-v0", hier_drift)
hierwrap.register("HierPushes-v0", lambda: wrap(three_pushes(bare())))
hierwrap.register("HierFlatDrift-v0", lambda: wrappers.FlattenObservation(wrap(bare())))


def flat_part(value):
    """Return what a tool gave, without all that the hierarchy adds and without wall-clock times."""
    if isinstance(value, dict):
        if {"observation", "subgoal"} <= value.keys():
            return flat_part(value["observation"])
        added = ("subgoal", "env_reward")
        return {
            key: flat_part(part)
            for key, part in value.items()
            if not key.lstrip("_").startswith(added) and key.lstrip("_") != "t"
        }
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == object:  # noqa: E721
        return [flat_part(part) for part in value]
    return copy.deepcopy(value)


def play(env, resets=True):
    """Return all that a Gymnasium environment, or a vector of them, gives under seeded actions."""
    env.action_space.seed(1)
    seen = [flat_part(env.reset(seed=3, options={"shift": 0.1}))]
    for _ in range(STEPS):
        obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
        # A step that both terminates and truncates counts as terminated, in all three libraries.
        timed_out = np.logical_and(truncated, np.logical_not(terminated))
        seen.append(flat_part((obs, reward, terminated, timed_out, info)))
        if resets and (terminated or truncated):
            seen.append(flat_part(env.reset()))
    env.close()
    return seen


def test_the_episodes_end_in_both_ways():
    ends = {(step[2], bool(step[3])) for step in play(bare()) if len(step) == 5}
    assert ends == {(False, False), (True, False), (False, True)}


# Gymnasium's wrappers

ON_EITHER_SIDE = {
    "nothing": lambda env: env,
    "ClipAction": wrappers.ClipAction,
    "ClipReward": lambda env: wrappers.ClipReward(env, -0.5, 0.5),
    "DiscretizeAction": lambda env: wrappers.DiscretizeAction(env, 3),
    "FrameStackObservation": lambda env: wrappers.FrameStackObservation(env, 3),
    "Monitor": Monitor,
    "NormalizeReward": wrappers.NormalizeReward,
    "OrderEnforcing": wrappers.OrderEnforcing,
    "PassiveEnvChecker": wrappers.PassiveEnvChecker,
    "RecordEpisodeStatistics": wrappers.RecordEpisodeStatistics,
    "RepeatAction": lambda env: wrappers.RepeatAction(env, 2),
    "RescaleAction": lambda env: wrappers.RescaleAction(env, np.float32(0), np.float32(5)),
    "StickyAction": lambda env: wrappers.StickyAction(env, 0.5),
    "TimeLimit": lambda env: wrappers.TimeLimit(env, 3),
    "TransformAction": three_pushes,
    "TransformReward": lambda env: wrappers.TransformReward(env, lambda reward: 2 * reward),
    "DelayObservation": lambda env: wrappers.DelayObservation(env, 2),
}
# These need an array, so on a Dict they go inside, as they would on a bare Dict environment.
INSIDE_ONLY = {
    "AddRenderObservation": lambda env: wrappers.AddRenderObservation(env, render_only=True),
    "DiscretizeObservation": lambda env: wrappers.DiscretizeObservation(env, 9),
    "DtypeObservation": lambda env: wrappers.DtypeObservation(env, np.float64),
    "FlattenObservation": wrappers.FlattenObservation,
    "GrayscaleObservation": lambda env: wrappers.GrayscaleObservation(
        wrappers.AddRenderObservation(env, render_only=True)
    ),
    "MaxAndSkipObservation": lambda env: wrappers.MaxAndSkipObservation(env, 2),
    "NormalizeObservation": wrappers.NormalizeObservation,
    "RescaleObservation": lambda env: wrappers.RescaleObservation(env, np.float32(0), 1),
    "ReshapeObservation": lambda env: wrappers.ReshapeObservation(env, (2, 1)),
    "TimeAwareObservation": wrappers.TimeAwareObservation,
    "TimeFeatureWrapper": TimeFeatureWrapper,
}
NEWER_WRAPPERS = ("DiscretizeAction", "DiscretizeObservation", "RepeatAction")


def find_tool(name):
    if name in NEWER_WRAPPERS and not hasattr(wrappers, name):
        pytest.skip(f"Gymnasium {gym.__version__} has no {name}.")
    return (ON_EITHER_SIDE | INSIDE_ONLY)[name]


@pytest.mark.parametrize("name", ON_EITHER_SIDE | INSIDE_ONLY)
def test_a_wrapper_inside_ours(name):
    tool = find_tool(name)
    ours = wrap(tool(bare(render_mode="rgb_array")))
    np.testing.assert_equal(play(ours), play(tool(bare(render_mode="rgb_array"))))


@pytest.mark.parametrize("name", ON_EITHER_SIDE)
@pytest.mark.parametrize("make", [wrapped, hier_drift])
def test_a_wrapper_outside_ours(name, make):
    tool = find_tool(name)
    np.testing.assert_equal(play(tool(make())), play(tool(bare())))


@pytest.mark.parametrize("make", [wrapped, hier_drift])
def test_flattening_outside_ours_appends_the_subgoal(make):
    obs, _ = wrappers.FlattenObservation(make()).reset(seed=0)
    np.testing.assert_equal(obs[:2], bare().reset(seed=0)[0])


def test_autoreset_on_either_side():
    expected = play(wrappers.Autoreset(bare()), resets=False)
    np.testing.assert_equal(play(wrappers.Autoreset(wrapped()), resets=False), expected)
    np.testing.assert_equal(play(wrap(wrappers.Autoreset(bare())), resets=False), expected)


def test_an_inner_autoreset_starts_a_new_episode_for_the_hierarchy_too():
    parts = {"max_steps": 4, "subgoal_weight": 1, "progress": lambda subgoal, obs, info: obs[1]}
    inside = wrap(wrappers.Autoreset(bare()), **parts)
    outside = wrappers.Autoreset(wrap(bare(), **parts))
    np.testing.assert_equal(play(inside, resets=False), play(outside, resets=False))


def test_frames_are_collected_on_either_side():
    def frames(env):
        env.reset(seed=0)
        env.step(np.float32([0.5]))
        return env.render()

    expected = frames(bare(render_mode="rgb_array_list"))
    np.testing.assert_equal(frames(wrapped(render_mode="rgb_array_list")), expected)
    collecting = wrappers.RenderCollection(wrapped(render_mode="rgb_array"))
    np.testing.assert_equal(frames(collecting), expected)


# Specs and the base environment

HORIZONS = {
    "inner limit of an id": (wrapped, HORIZON),
    "inner limit": (hier_drift, HORIZON),
    "max_steps of an id": (lambda: wrapped(max_steps=4), 4),
    "max_steps": (lambda: hier_drift(max_steps=4), 4),
    "longer max_steps": (lambda: wrapped(max_steps=40), HORIZON),
    "max_episode_steps": (lambda: wrapped(max_episode_steps=3), 3),
    "made again": (lambda: gym.make(wrapped(max_steps=4).spec), 4),
}


@pytest.mark.parametrize(("make", "horizon"), HORIZONS.values(), ids=HORIZONS)
def test_tools_that_tell_the_time_find_the_horizon(make, horizon):
    env = make()
    assert env.spec.max_episode_steps == horizon
    assert (
        wrappers.TimeAwareObservation(env, flatten=False).observation_space["time"].high == horizon
    )
    np.testing.assert_equal(
        play(TimeFeatureWrapper(env)), play(TimeFeatureWrapper(bare(max_episode_steps=horizon)))
    )


@pytest.mark.parametrize("make", [wrapped, hier_drift])
def test_the_checkers_pass(make):
    check_env(make(), skip_render_check=True)
    check_env(make().unwrapped, skip_render_check=True)
    env_checker.check_env(make())


def test_a_wrapper_that_keeps_the_actions_unwraps_to_the_base_itself():
    env = bare()
    assert wrap(env).unwrapped is env.unwrapped


@pytest.mark.parametrize("clone", [lambda env: env, copy.deepcopy])
def test_an_ids_unwrapped_reads_and_writes_the_base(clone):
    env = clone(wrapped())
    assert isinstance(env.unwrapped, Drift)
    env.unwrapped.noise = 0
    env.reset(seed=0)
    env.unwrapped.place = np.zeros(2)
    assert env.step(np.float32([0.5]))[0]["observation"].tolist() == [0.5, 0.5]


def test_a_stand_in_survives_pickling():
    env = pickle.loads(pickle.dumps(hierwrap.SubgoalWrapper(BitFlippingEnv(4), "none")))
    assert env.unwrapped.observation_space is env.observation_space


# Gymnasium's vector environments

VECTOR_WRAPPERS = {
    "nothing": lambda envs: envs,
    "ClipAction": vector_wrappers.ClipAction,
    "ClipReward": lambda envs: vector_wrappers.ClipReward(envs, -0.5, 0.5),
    "DictInfoToList": vector_wrappers.DictInfoToList,
    "NormalizeReward": vector_wrappers.NormalizeReward,
    "RecordEpisodeStatistics": vector_wrappers.RecordEpisodeStatistics,
    "RescaleAction": lambda envs: vector_wrappers.RescaleAction(envs, np.float32(0), 5),
    "TransformReward": lambda envs: vector_wrappers.TransformReward(envs, lambda r: 2 * r),
}


def bare_vector(mode, **arguments):
    return gym.make_vec("Drift-v0", 3, vector_kwargs={"autoreset_mode": mode}, **arguments)


@pytest.mark.parametrize("name", VECTOR_WRAPPERS)
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_wrapper(name, mode):
    tool = VECTOR_WRAPPERS[name]
    ours = gym.make_vec("HierDrift-v0", 3, autoreset_mode=mode, max_episode_steps=4)
    theirs = bare_vector(mode, max_episode_steps=4)
    np.testing.assert_equal(play(tool(ours), resets=False), play(tool(theirs), resets=False))


def test_vector_observations_are_flattened_and_normalized():
    ours = vector_wrappers.FilterObservation(gym.make_vec("HierDrift-v0", 3), ["observation"])
    ours = vector_wrappers.NormalizeObservation(vector_wrappers.FlattenObservation(ours))
    theirs = vector_wrappers.NormalizeObservation(gym.make_vec("Drift-v0", 3))
    np.testing.assert_equal(play(ours, resets=False), play(theirs, resets=False))


@pytest.mark.parametrize("vectorization", ["sync", "async"])
def test_make_vec_with_wrappers_and_vector_kwargs(vectorization):
    arguments = {
        "vector_kwargs": {"autoreset_mode": AutoresetMode.SAME_STEP},
        "wrappers": [wrappers.RecordEpisodeStatistics],
        "max_episode_steps": 3,
    }
    ours = gym.make_vec("HierDrift-v0", 2, vectorization, **arguments)
    theirs = gym.make_vec("Drift-v0", 2, "sync", **arguments)
    np.testing.assert_equal(play(ours, resets=False), play(theirs, resets=False))


# Stable-Baselines3

VEC_ENV_WRAPPERS = {
    "nothing": lambda envs: envs,
    "VecCheckNan": lambda envs: vec_env.VecCheckNan(envs, raise_exception=True),
    "VecFrameStack": lambda envs: vec_env.VecFrameStack(envs, 3),
    "VecMonitor": vec_env.VecMonitor,
    "VecNormalize": vec_env.VecNormalize,
}


def play_vec_env(envs):
    envs.action_space.seed(1)
    envs.set_options({"shift": 0.1})
    seen = [flat_part(envs.reset())]
    for _ in range(STEPS):
        actions = np.array([envs.action_space.sample() for _ in range(envs.num_envs)])
        seen.append(flat_part(envs.step(actions)))
    return seen


@pytest.mark.parametrize("name", VEC_ENV_WRAPPERS)
def test_a_vec_env_wrapper(name):
    tool = VEC_ENV_WRAPPERS[name]
    ours = tool(make_vec_env("HierDrift-v0", 2, seed=3))
    theirs = tool(make_vec_env("Drift-v0", 2, seed=3))
    np.testing.assert_equal(play_vec_env(ours), play_vec_env(theirs))


class Pusher:
    def predict(self, obs, state=None, episode_start=None, deterministic=True):
        return np.full((len(episode_start), 1), 0.2, np.float32), None


EVALUATED = {
    "Monitor outside": lambda: make_vec_env("HierDrift-v0", 2),
    "Monitor inside": lambda: vec_env.DummyVecEnv([lambda: wrap(Monitor(bare()))] * 2),
    "to_sb3": lambda: hierwrap.to_sb3(hierwrap.batched_env("HierDrift-v0", 2)),
}


@pytest.mark.parametrize("make", EVALUATED.values(), ids=EVALUATED)
def test_evaluate_policy(make):
    def evaluate(envs):
        envs.seed(3)
        return evaluate_policy(Pusher(), envs, 6, return_episode_rewards=True)

    np.testing.assert_allclose(evaluate(make()), evaluate(make_vec_env("Drift-v0", 2)), atol=1e-5)


def test_inner_wrappers_and_attributes_are_found():
    env = wrap(ActionMasker(Monitor(three_pushes(bare())), lambda env: np.array([1, 0, 1])))
    envs = vec_env.DummyVecEnv([lambda: env])
    assert is_wrapped(env, Monitor)
    assert envs.get_attr("noise") == [0.2]
    assert envs.env_method("action_masks")[0].tolist() == [1, 0, 1]


def test_binary_actions_get_a_mask_of_maskable_ppos_length():
    env = wrap(wrappers.TransformAction(bare(), lambda a: a[:1], gym.spaces.MultiBinary(3)))
    env.reset()
    assert env.action_masks().tolist() == [True] * 6


# Goal environments


def hier_bits(**arguments):
    def progress(subgoal, obs, info):
        return float(obs["achieved_goal"].sum()) / (3 if subgoal == "right" else -3)

    return wrap(BitFlippingEnv(4), **{"progress": progress, "subgoal_weight": 1} | arguments)


hierwrap.register("HierBits-v0", hier_bits)

WAYS_TO_COMPUTE_REWARD = {
    "get_wrapper_attr": lambda env: env.get_wrapper_attr("compute_reward"),
    "unwrapped": lambda env: env.unwrapped.compute_reward,
    "make_vec": lambda env: lambda *a: gym.make_vec("HierBits-v0").call("compute_reward", *a)[0],
    "to_sb3": lambda env: lambda *a: to_sb3("HierBits-v0").env_method("compute_reward", *a)[0],
}


def to_sb3(env_id):
    return hierwrap.to_sb3(hierwrap.batched_env(env_id))


@pytest.mark.parametrize("find", WAYS_TO_COMPUTE_REWARD.values(), ids=WAYS_TO_COMPUTE_REWARD)
@pytest.mark.parametrize("make", [hier_bits, lambda: gym.make("HierBits-v0")])
def test_compute_reward_agrees_with_step(find, make):
    env = make()
    env.reset(seed=0)
    obs, reward, _, _, info = env.step(0)
    assert info["subgoal_reward"] != 0
    assert find(env)(obs["achieved_goal"], obs["desired_goal"], info) == reward


def test_a_teams_compute_reward_agrees_with_step():
    class Goals(Corridors):
        def compute_reward(self, achieved_goal, desired_goal, info):
            return float(achieved_goal == desired_goal)

    team = hierwrap.ParallelSubgoalWrapper(
        Goals(), "rule", rule=lambda *_: "right", progress=lambda subgoal, obs, info: obs[0]
    )
    team.reset()
    _, rewards, _, _, infos = team.step({"a": 2})
    assert team.compute_reward(1, 9, infos["a"]) == rewards["a"] == 1


def test_only_a_goal_environment_has_compute_reward():
    assert not wrapped().has_wrapper_attr("compute_reward")
    assert not hasattr(wrapped().unwrapped, "compute_reward")


def test_the_checker_accepts_a_goal_environment():
    env_checker.check_env(hier_bits())


def her_samples(env, **buffer_arguments):
    model = DQN(
        "MultiInputPolicy",
        env,
        buffer_size=100,
        learning_starts=100,
        replay_buffer_class=HerReplayBuffer,
        replay_buffer_kwargs=buffer_arguments,
        seed=0,
    )
    return model.learn(40).replay_buffer.sample(50)


def test_relabelled_samples_keep_their_subgoal_reward():
    samples = her_samples(hier_bits(replan_every=100), copy_info_dict=True)
    before = samples.observations["achieved_goal"].numpy()
    after = samples.next_observations["achieved_goal"].numpy()
    missed = (after != samples.observations["desired_goal"].numpy()).any(axis=1)
    direction = samples.observations["subgoal"].numpy() @ [-1, 1]
    expected = direction * (after - before).sum(axis=1) / 3 - missed
    np.testing.assert_allclose(samples.rewards.ravel(), expected, atol=1e-6)


def test_relabelling_without_infos_is_refused():
    with pytest.raises(hierwrap.HierwrapError, match="copy_info_dict"):
        her_samples(hier_bits())


def test_relabelling_needs_no_infos_without_subgoal_rewards():
    assert set(her_samples(hier_bits(subgoal_weight=0)).rewards.ravel().tolist()) == {-1, 0}


# Tianshou

FOR_TIANSHOU = {
    "an id": lambda: gym.make("HierPushes-v0"),
    "a wrapper": lambda: wrap(three_pushes(bare())),
}


def q_policy(actions, features=1, **arguments):
    network = Net(state_shape=features, action_shape=actions.n)
    return DiscreteQLearningPolicy(model=network, action_space=actions, **arguments)


def collect(envs, policy, **arguments):
    envs.seed(3)
    buffer = VectorReplayBuffer(STEPS, len(envs))
    collector = Collector(policy, envs, buffer, exploration_noise=True, raise_on_nan_in_buffer=True)
    collector.reset(gym_reset_kwargs={"seed": 3})
    collector.collect(n_step=STEPS, **arguments)
    envs.close()
    return buffer[buffer.sample_indices(0)]


@pytest.mark.parametrize("make", FOR_TIANSHOU.values(), ids=FOR_TIANSHOU)
@pytest.mark.parametrize("vector", [DummyVectorEnv, SubprocVectorEnv])
def test_tianshou_collects_random_steps(make, vector):
    ours = collect(vector([make]), q_policy(gym.spaces.Discrete(3)), random=True)
    replayed = three_pushes(bare())
    obs, _ = replayed.reset(seed=3)
    for step in ours:
        np.testing.assert_equal(step.obs.observation, obs)
        obs, reward, terminated, truncated, _ = replayed.step(step.act)
        assert (step.rew, step.terminated, step.done) == (
            reward,
            terminated,
            terminated or truncated,
        )
        if step.done:
            obs, _ = replayed.reset()


@pytest.mark.parametrize(
    "make",
    [
        *FOR_TIANSHOU.values(),
        lambda: gym.make("HierFlatDrift-v0"),
        lambda: hierwrap.TianshouObservation(hier_drift()),
        lambda: hierwrap.TianshouObservation(gym.make("HierPushes-v0")),
        lambda: gym.make("HierMiniGrid-v0", planner="first"),
        lambda: gym.make("HierTextCraft-v0"),
        lambda: gym.make("HierForaging-v0", planner="first"),
        lambda: gym.make("HierNavigation-v0", planner="rule"),
        lambda: gym.make("HierPassage-v0", planner="none"),
        lambda: gym.make("HierTerrain-v0", planner="rule", map_count=1),
    ],
)
def test_tianshou_sees_the_spaces_that_it_steps(make):
    envs = DummyVectorEnv([make])
    observation_space = envs.observation_space[0]
    envs.reset(seed=0)
    obs, *_ = envs.step([envs.action_space[0].sample()])
    assert obs[0] in observation_space
    envs.close()


class OddOrEven(gym.Wrapper):
    """Allows the outer actions after an odd number of steps, and else the middle one."""

    def reset(self, **arguments):
        self.steps = 0
        obs, info = self.env.reset(**arguments)
        return obs, info | {"action_mask": np.int8([0, 1, 0])}

    def step(self, action):
        self.steps += 1
        *outcome, info = self.env.step(action)
        return *outcome, info | {"action_mask": np.int8([1, 0, 1] if self.steps % 2 else [0, 1, 0])}


@pytest.mark.parametrize("exploration", [0, 1])
def test_tianshous_dqn_obeys_the_mask(exploration):
    np.random.seed(0)
    envs = DummyVectorEnv(
        [lambda: hierwrap.TianshouObservation(wrap(OddOrEven(three_pushes(bare()))))]
    )
    features = envs.observation_space[0]["obs"].shape
    steps = collect(envs, q_policy(envs.action_space[0], features, eps_inference=exploration))
    assert not steps.obs.mask.all(axis=1).any()
    assert steps.obs.mask[np.arange(STEPS), steps.act].all()
    np.testing.assert_equal(steps.obs.obs[0, :2], bare().reset(seed=3)[0])


def test_tianshou_observation_names_what_it_takes():
    with pytest.raises(hierwrap.HierwrapError, match="to_tianshou"):
        hierwrap.TianshouObservation(bare())


def test_the_reset_that_finds_a_channels_shape_teaches_a_normaliser_nothing():
    def first_observation():
        normalised = wrappers.NormalizeObservation(gym.make("CartPole-v1"))
        env = hierwrap.SubgoalWrapper(
            normalised,
            "first",
            describe=lambda obs, info: "Balance.",
            options=lambda obs, info: ["left"],
            channel=lambda subgoal, obs, info: [1.0],
        )
        obs, _ = env.reset(seed=0)
        return obs["observation"]

    np.testing.assert_equal(first_observation(), first_observation())
