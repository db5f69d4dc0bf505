"""Observations and actions of any space pass every wrapper unchanged."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector.utils import iterate
from hypothesis import given, settings
from hypothesis import strategies as st

import hierwrap
from hierwrap.core import trees
from hierwrap.core.arrays import pick
from hierwrap.wrappers.action_codecs import action_codec
from hierwrap.wrappers.features import Features
from hierwrap.wrappers.stack import stack
from hierwrap.wrappers.team_views import JointTeam, ParallelTeam
from hierwrap.wrappers.vector import SubgoalVectorEnv
from tests.wrappers.spaces import ACTIONS, OBSERVATIONS, Mirror, Mirrors

PAIRS = st.tuples(OBSERVATIONS, ACTIONS)
TEAMS = st.lists(PAIRS, min_size=1, max_size=2).map(lambda pairs: [*pairs, pairs[0]])
PARTS = {"describe": lambda obs, info: "", "options": lambda obs, info: ["x", "y"]}
few = settings(max_examples=25)
pytestmark = pytest.mark.filterwarnings("ignore:.*Casting input x")


def team(pairs):
    return hierwrap.ParallelSubgoalWrapper(Mirrors(pairs), "random", **PARTS)


def sample(space):
    space.seed(0)
    return space.sample()


def assert_passed(mirror, obs, action):
    flat = obs.get("observation") if "observation" in obs else {k: obs[k] for k in mirror.shown}
    np.testing.assert_equal(flat, mirror.shown)
    np.testing.assert_equal(mirror.taken, action)
    assert flat in mirror.observation_space
    assert obs["subgoal"] in "xy"


@few
@given(PAIRS)
def test_the_gymnasium_and_vector_wrappers(pair):
    single, *others = (hierwrap.SubgoalWrapper(Mirror(*pair), "random", **PARTS) for _ in range(3))
    single.reset(seed=0)
    action = sample(single.action_space)
    obs, *_ = single.step(action)
    assert_passed(single.env, obs, action)
    assert obs in single.observation_space
    vector = SubgoalVectorEnv(others)
    vector.reset(seed=0)
    actions = sample(vector.action_space)
    obs, *_ = vector.step(actions)
    rows = iterate(vector.observation_space, obs), iterate(vector.action_space, actions)
    for parts in zip(vector.envs, *rows, strict=True):
        assert_passed(*parts)
    assert obs in vector.observation_space


@few
@given(TEAMS, st.booleans())
def test_the_pettingzoo_wrappers(pairs, over_a_batch):
    env = team(pairs)
    flat = env.env
    env = ParallelTeam(stack([env], None)) if over_a_batch else env
    env.reset(seed=0)
    actions = {agent: sample(env.action_space(agent)) for agent in env.agents}
    obs, *_ = env.step(actions)
    for agent, mirror in flat.mirrors.items():
        assert_passed(mirror, obs[agent], actions[agent])
        assert obs[agent] in env.observation_space(agent)


@few
@given(TEAMS)
def test_the_joint_wrapper(pairs):
    env = team(pairs)
    joint = JointTeam(stack([env], None))
    joint.reset(seed=0)
    action = sample(joint.action_space)
    obs, *_ = joint.step(action)
    assert obs in joint.observation_space
    groups = joint.batch.groups
    mirrors = list(env.env.mirrors.values())
    for (group, seen), (_, taken) in zip(groups.split(obs), groups.split(action), strict=True):
        spaces = (gym.vector.utils.batch_space(space, len(group.members)) for space in group[1:])
        for member, *passed in zip(
            group.members, *map(iterate, spaces, (seen, taken)), strict=True
        ):
            assert_passed(mirrors[member], *passed)


@pytest.mark.parametrize("device", [None, "cpu"])
@few
@given(TEAMS)
def test_the_batched_wrapper(device, pairs):
    teams = [team(pairs) for _ in range(2)]
    batch = stack(teams, device)
    batch.max_steps = 2
    batch.reset(seed=0)
    samples = [sample(group.action_space) for group in batch.groups]
    actions = batch.groups.join(
        [
            trees.stack(g.action_space, [a] * 2 * len(g.members), (2, len(g.members)))
            for g, a in zip(batch.groups, samples, strict=True)
        ]
    )
    batch.step(actions)
    obs, *_, info = batch.step(actions)
    for (group, part), action in zip(batch.groups.split(obs), samples, strict=True):
        rows = trees.unstack(group.observation_space, pick(part, 1))
        for member, row in zip(group.members, rows, strict=True):
            assert_passed(teams[1].env.mirrors[f"agent_{member}"], row, action)
    for group, part in batch.groups.split(info["final_obs"]):
        assert all(
            row in group.observation_space for row in trees.unstack(group.observation_space, part)
        )


@pytest.mark.parametrize("kind", ["own", "any", "either", "continuous"])
@few
@given(TEAMS)
def test_whatever_a_learner_chooses_is_in_the_agents_spaces(kind, pairs):
    batch = stack([team(pairs)], None)
    obs, _ = batch.reset(seed=0)
    features = Features(batch, "agent-id")
    codec = action_codec(batch, kind)
    assert features(obs).shape == (1, len(pairs), features.space.size)
    assert len(np.unique(features(obs)[0], axis=0)) == len(pairs)
    codec.space.seed(0)
    chosen = np.array([[codec.space.sample() for _ in pairs]])
    overshoot = 5.0 if isinstance(codec.space, gym.spaces.Box) else 1
    batch.step(codec.decode(chosen * overshoot))  # each Mirror checks its action


def test_a_list_of_actions_holds_each_allowed_combination_once():
    space = gym.spaces.Dict(a=gym.spaces.Discrete(3, start=-1), b=gym.spaces.MultiBinary(1))
    codec = action_codec(stack([team([(space, space)])], None), "discrete")
    actions = trees.unstack(space, codec.decode(np.arange(codec.space.n)[:, None]))
    allowed = codec.mask({}, {"action_mask": np.array([[1, 0, 1, 0, 1]])})[0]
    listed = [(action["a"], action["b"][0]) for action in actions]
    assert len(set(listed)) == len(listed) == 6
    assert [pair for pair, ok in zip(listed, allowed, strict=True) if ok] == [(-1, 1), (1, 1)]


def test_any_text_can_be_flattened_and_back():
    env = hierwrap.SubgoalWrapper(gym.make("CartPole-v1"), "rule", rule=lambda *_: "don\u2019t 🙂")
    flat = gym.wrappers.FlattenObservation(env)
    obs, _ = flat.reset(seed=0)
    assert obs in flat.observation_space
    assert gym.spaces.unflatten(env.observation_space, obs)["subgoal"] == "don\u2019t 🙂"
