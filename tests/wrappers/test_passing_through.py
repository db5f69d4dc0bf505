"""All that a vector interface passes in or out reaches the right world."""

import copy
import inspect
import os
import pickle
import signal

import gymnasium as gym
import numpy as np
import psutil
import pytest
from mpe2 import simple_spread_v4
from pettingzoo.classic import tictactoe_v3
from pettingzoo.test import parallel_api_test

import hierwrap
from hierwrap.core.subgoals import Ending
from hierwrap.wrappers.stack import stack
from tests.fakes import PARTS, RIGHT, STAY, WRAPPER_KINDS, Corridor, Corridors, Script, corridor


class Tagged(Corridor):
    """Tells its seed, its options and its steps. It ends at its second step, in both ways."""

    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012
    render_mode = "ansi"
    gravity = 10

    def reset(self, *, seed=None, options=None):
        self.seed = seed
        self.steps = 0
        return super().reset(seed=seed)[0], {"seed": seed, "level": (options or {}).get("level", 0)}

    def step(self, action):
        self.steps += 1
        info = {"steps": self.steps, "deep": {"pid": os.getpid()}} | (
            {"note": "end"} if self.steps == 2 else {}
        )
        return super().step(action)[0], 0.0, self.steps == 2, self.steps == 2, info

    def weight(self, mass):
        return mass * self.gravity

    def render(self):
        return f"world of seed {self.seed}"


def tagged(planner="random"):
    return hierwrap.SubgoalWrapper(gym.wrappers.RecordEpisodeStatistics(Tagged()), planner, **PARTS)


hierwrap.register("Tagged-v0", tagged)
pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|WARN)")
with_workers = pytest.mark.parametrize("workers", [0, 2])


@with_workers
def test_a_batch_passes_infos_seeds_and_options(workers):
    batch = hierwrap.batched_env("Tagged-v0", 3, None, env_workers=workers)
    _, info = batch.reset(seed=[7, 3, 5], options=[{}, {"level": 4}, {}])
    assert (info["seed"].tolist(), info["level"].tolist()) == ([[7], [3], [5]], [[0], [4], [0]])
    assert batch.render(1) == "world of seed 3"
    stay = np.full((3, 1), STAY)
    batch.step(stay, worlds=np.array([False, True, False]))
    _, _, terminated, truncated, info = batch.step(stay)
    assert info["steps"].ravel().tolist() == [1, 2, 1]
    assert (info["note"][1, 0], info["_note"].ravel().tolist()) == ("end", [False, True, False])
    assert terminated.tolist() == [False, True, False]
    assert not truncated.any()
    assert len(set(info["deep"]["pid"].flat) - {os.getpid()}) == workers
    batch.close()


@with_workers
def test_gymnasiums_vector_interface(workers):
    envs = gym.make_vec("Tagged-v0", 3, env_workers=workers)
    envs.reset(seed=4)
    envs.set_attr("gravity", [1, 2, 3])
    assert envs.get_attr("gravity") == (1, 2, 3)
    assert envs.call("weight", mass=2) == (2, 4, 6)
    assert envs.np_random_seed == (4, 5, 6)
    assert envs.render()[2] == "world of seed 6"
    with pytest.raises(AttributeError, match="nothing"):
        envs.call("nothing")
    assert envs.step([STAY] * 3)[4]["steps"].tolist() == [1, 1, 1]
    envs.close()


def test_stable_baselines_interface():
    rows = hierwrap.to_sb3(hierwrap.batched_env("Tagged-v0", 3))
    rows.seed(4)
    rows.set_options([{}, {"level": 9}, {}])
    rows.reset()
    assert [(info["seed"], info["level"]) for info in rows.reset_infos] == [(4, 0), (5, 9), (6, 0)]
    rows.set_attr("gravity", 2, indices=1)
    assert rows.get_attr("gravity") == [10, 2, 10]
    assert not rows.has_attr("nothing")
    assert rows.env_method("weight", 3, indices=[1, 0]) == [6, 30]
    assert rows.env_is_wrapped(gym.wrappers.RecordEpisodeStatistics) == [True] * 3
    assert "episode" not in rows.step(np.full(3, STAY))[3][0]
    info = rows.step(np.full(3, STAY))[3][0]
    assert (info["episode"]["l"], info["steps"], info["TimeLimit.truncated"]) == (2, 2, False)
    assert rows.reset_infos[1]["level"] == 0


def test_tianshous_interface():
    rows = hierwrap.to_tianshou(hierwrap.batched_env("Tagged-v0", 3), joint=False)
    rows.seed([8, 1, 4])
    assert [info["seed"] for info in rows.reset()[1]] == [8, 1, 4]
    assert rows.reset(2, options={"level": 5})[1][0]["level"] == 5
    rows.set_env_attr("gravity", 2, id=1)
    assert rows.get_env_attr("gravity") == [10, 2, 10]
    assert rows.render()[1] == "world of seed 1"
    (info,) = rows.step([STAY], [1])[4]
    assert (info["env_id"], info["steps"]) == (1, 1)


def test_a_joint_team_passes_options_and_attributes():
    hierwrap.register(
        "Joint-v0", lambda: hierwrap.ParallelSubgoalWrapper(Corridors("ab"), "none"), team=True
    )
    envs = gym.make_vec("Joint-v0", 2)
    envs.set_attr("late", [{}, {"b": 3}])
    envs.reset()
    assert [list(agents) for agents in envs.get_attr("agents")] == [["a", "b"], ["a"]]


@pytest.mark.parametrize("is_team", [False, True])
def test_torchrl_collects(is_team):
    from torchrl import collectors

    # TorchRL 0.11 renamed it.
    collector = getattr(collectors, "Collector", None) or collectors.SyncDataCollector

    parts = {"planner": "rule", "rule": lambda *_: "x", "channel": hierwrap.OneHotChannel("xy")}
    env = (
        hierwrap.ParallelSubgoalWrapper(simple_spread_v4.parallel_env(max_cycles=3), **parts)
        if is_team
        else hierwrap.SubgoalWrapper(gym.make("CartPole-v1"), max_steps=3, **parts)
    )
    (steps,) = collector(hierwrap.to_torchrl(env), frames_per_batch=7, total_frames=7)
    entries = steps["next", "agent"] if is_team else steps["next"]
    subgoals = entries["observation"] if is_team else entries
    infos = entries["info"] if is_team else entries
    assert (subgoals["subgoal"][..., 0] == 1).all()
    assert steps["next", "done"].sum() == 2
    assert infos["env_reward"].abs().sum() > 0


def test_torchrl_keeps_a_success_that_the_reset_does_not_give():
    env = hierwrap.SubgoalWrapper(Corridor(), "none", channel=hierwrap.OneHotChannel("x"))
    torchrl_env = hierwrap.to_torchrl(env, categorical_action_encoding=True)
    # TorchRL passes the whole TensorDict only to a parameter of this name.
    steps = torchrl_env.rollout(9, policy=lambda tensordict: tensordict.set("action", RIGHT))
    assert steps["next", "is_success"].ravel().tolist() == [False] * 8 + [True]


def test_a_worker_that_dies_is_named_and_leaves_no_process():
    before = set(psutil.Process().children())
    batch = hierwrap.batched_env("Tagged-v0", 4, None, env_workers=2)
    batch.reset()
    workers = set(batch.step(np.full((4, 1), STAY))[4]["deep"]["pid"].ravel().tolist())
    os.kill(min(workers), signal.SIGKILL)
    with pytest.raises(hierwrap.HierwrapError, match=r"worker process has died.*-9"):
        batch.step(np.full((4, 1), STAY))
    batch.close()
    assert len(workers) == 2
    assert not workers & {p.pid for p in set(psutil.Process().children()) - before}


def test_workers_share_one_planner_and_change_no_result():
    def subgoals(workers):
        batch = hierwrap.batched_env(
            "Tagged-v0", 4, None, env_workers=workers, planner=Script("3", "0", "9")
        )
        seen = [batch.reset(seed=0)[1], *(batch.step(np.full((4, 1), RIGHT))[4] for _ in range(5))]
        batch.close()
        return [
            (i["subgoal"].tolist(), i["subgoal_reward"].tolist()) for i in seen
        ], batch.hierarchy.report()

    assert subgoals(2) == subgoals(0)


@pytest.mark.parametrize("env_id", ["lbforaging:Foraging-5x5-2p-1f-v3", "rware:rware-tiny-2ag-v2"])
def test_one_tuple_entry_for_each_agent_makes_a_team(env_id):
    flat = gym.make(env_id)
    team = hierwrap.ParallelSubgoalWrapper(hierwrap.as_team(gym.make(env_id)), "none")
    flat.reset(seed=3)
    team.reset(seed=3)
    obs, *_ = team.step({"agent_0": 1, "agent_1": 2})
    np.testing.assert_equal([seen["observation"] for seen in obs.values()], flat.step((1, 2))[0])
    # This plays at random, and where lbforaging's players stand affects even a seeded reset.
    parallel_api_test(team, num_cycles=60)
    single = hierwrap.SubgoalWrapper(flat, "none")
    with pytest.raises(hierwrap.HierwrapError, match="as_team"):
        single.reset()
        single.step((1, 2))


def test_a_turn_based_environment_is_converted_or_refused_with_the_reason():
    parallel_api_test(
        hierwrap.ParallelSubgoalWrapper(simple_spread_v4.env(), "none"), num_cycles=30
    )
    with pytest.raises(hierwrap.HierwrapError, match="each move changes what the next agent sees"):
        hierwrap.ParallelSubgoalWrapper(tictactoe_v3.env(), "none")


@pytest.mark.parametrize("batched", [False, True])
def test_a_team_keeps_its_subgoals_when_a_member_leaves(batched):
    class Leftward:
        rounds = 0

        def plan(self, situations):
            self.rounds += 1
            return ["-3"] * len(situations)

    planner = Leftward()
    team = hierwrap.ParallelSubgoalWrapper(
        Corridors("ab"), planner, team=True, replan_every=4, **PARTS
    )
    env = stack([team], None) if batched else team
    env.reset()
    for _ in range(40):
        moves = {"a": RIGHT, "b": STAY}
        env.step([[*moves.values()]] if batched else {agent: moves[agent] for agent in env.agents})
    assert planner.rounds == 11


@pytest.mark.parametrize("kind", WRAPPER_KINDS)
def test_a_function_is_a_channel(kind):
    env = corridor(kind, Script("3"), channel=lambda subgoal, obs, info: int(subgoal) - obs)
    assert env.hierarchy.channel.space == gym.spaces.Box(-np.inf, np.inf, (1,))
    assert [env.reset()[0]["subgoal"], env.step(RIGHT)[0]["subgoal"]] == [3, 2]
    flat = corridor(kind, "none", channel=lambda subgoal, obs, info: [int(subgoal), 1])
    assert flat.reset()[0]["subgoal"].tolist() == [0, 0]


def test_a_channel_that_cannot_be_tried_needs_its_space():
    parts = {"describe": lambda *_: "", "channel": lambda subgoal, obs, info: int(subgoal)}
    with pytest.raises(hierwrap.HierwrapError, match="give subgoal_space="):
        hierwrap.SubgoalWrapper(Corridor(), Script("3"), **parts)
    env = hierwrap.SubgoalWrapper(
        Corridor(), Script("3"), subgoal_space=gym.spaces.Discrete(9), **parts
    )
    obs, _ = env.reset()
    assert obs in env.observation_space
    assert obs["subgoal"] == 3


@pytest.mark.parametrize("kind", WRAPPER_KINDS)
def test_a_decision_is_complete_when_its_subgoal_or_its_episode_ends(kind):
    env = corridor(kind, Script("3", "0", "9"), replan_every=4)
    decisions = []
    with env.hierarchy.listen(decisions.append):
        env.reset()
        for _ in range(9):
            env.step(RIGHT)
    assert [(d.subgoal, d.steps, d.ending, d.env_reward, d.terminated) for d in decisions] == [
        ("3", 3, Ending.REACHED, 0, False),
        ("0", 4, Ending.EXPIRED, 0, False),
        ("9", 2, Ending.REACHED, 1, True),
    ]
    assert decisions[1].prompt.startswith("You are at 3.")
    assert decisions[1].subgoal_reward == -4


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_by_itself(clone):
    env = hierwrap.SubgoalWrapper(Corridor(), "none")
    env.reset()
    twin = clone(env)
    twin.step(RIGHT)
    assert (env.unwrapped.place, twin.unwrapped.place) == (0, 1)


@pytest.mark.parametrize(
    "wrapper",
    [hierwrap.SubgoalWrapper, hierwrap.ParallelSubgoalWrapper, hierwrap.BatchedSubgoalWrapper],
)
def test_a_wrappers_signature_lists_its_arguments(wrapper):
    assert {"describe", "channel", "replan_every"} < set(inspect.signature(wrapper).parameters)
