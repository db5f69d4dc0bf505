"""Under ``events=``, the executor learns in hindsight, and the planner seeks new events."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import hierwrap
from hierwrap.policies.executors.event_memory import SEGMENT_STEPS, EventMemory, Segments
from hierwrap.policies.executors.hindsight import hindsight_targets
from hierwrap.policies.planners.novelty import Novelty
from hierwrap.runs.config import Config
from hierwrap.runs.metrics import read_metrics
from hierwrap.runs.trainer import train
from tests.runs.interrupts import interrupt_halfway
from tests.runs.planners.toys import PLACES, Posts

QUICK = {
    "executor": "independent-q",
    "worlds": 8,
    "episodes": 8,
    "pictures": False,
    "batch_size": 32,
}


class Corridor(gym.Env):
    """Five cells, with a bell at each end. The task is to ring the left one."""

    observation_space = gym.spaces.Discrete(5)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 2
        return self.cell, {"action_mask": np.ones(2, bool)}

    def step(self, action):
        self.cell += 1 if action else -1
        is_over = self.cell in (0, 4)
        # The right end only truncates, and allows no action, so targets bootstrap from such a mask.
        info = {"action_mask": np.full(2, not is_over)}
        return self.cell, 0.0, self.cell == 0, self.cell == 4, info


def corridor(planner="rule", asked="right", name="right"):
    return hierwrap.SubgoalWrapper(
        Corridor(),
        planner,
        max_steps=10,
        rule=lambda obs, info: asked,
        events=lambda obs, info: {"left": obs == 0, name: obs == 4},
        success=lambda obs, info: obs == 0,
    )


class Lock(gym.Env):
    """Press six of four buttons in order. Only the last is rewarded, and a mistake ends it all."""

    code = (2, 2, 0, 3, 1, 0)
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clicks = 0
        return 0, {"clicks": 0}

    def step(self, action):
        is_right = action == self.code[self.clicks]
        self.clicks += is_right
        is_open = bool(self.clicks == len(self.code))
        info = {"clicks": self.clicks, "is_success": is_open}
        return 0, float(is_open), is_open or not is_right, False, info


def lock(planner="table"):
    def events(obs, info):
        pressed = Lock.code[: info["clicks"]]
        return {f"button {button}": pressed.count(button) for button in range(4)}

    return hierwrap.SubgoalWrapper(
        Lock(), planner, describe=lambda obs, info: f"{info['clicks']} clicks.", events=events
    )


def visits(planner="rule", asked="well"):
    return hierwrap.ParallelSubgoalWrapper(
        Posts(agents=2, posts=4, prize=0),
        planner,
        rule=lambda obs, info: asked,
        events=lambda obs, info: {place: info["at"] == place for place in PLACES[:4]},
        success=lambda obs, info: info["at"] == asked,
    )


hierwrap.register("Lock-v0", lock)
hierwrap.register("Visits-v0", visits, team=True)


@pytest.mark.parametrize(("hindsight_updates", "success_rate"), [(4, 1), (0, 0)])
def test_a_subgoal_that_was_never_asked_for_is_learnt(hindsight_updates, success_rate, tmp_path):
    run = hierwrap.train(
        corridor, tmp_path, steps=800, hindsight_updates=hindsight_updates, **QUICK
    )
    assert run.result["success_rate"] == 0
    assert hierwrap.evaluate(run, asked="left")["success_rate"] == success_rate
    assert read_metrics(tmp_path)[-1]["loss"] < 1


def test_weights_are_refused_under_other_events(tmp_path):
    run = hierwrap.train(corridor, tmp_path, steps=0, **QUICK)
    with pytest.raises(hierwrap.HierwrapError, match=r"are for the events \['left', 'right'\]"):
        hierwrap.evaluate(run, asked="left", name="east")


@pytest.mark.parametrize("sharing", ["shared", "separate"])
def test_a_team_learns_in_hindsight(sharing, tmp_path):
    run = hierwrap.train("Visits-v0", tmp_path, steps=800, sharing=sharing, **QUICK)
    assert hierwrap.evaluate(run, asked="barn")["success_rate"] == 1


def segments_of(**fields):
    return Segments(*[None] * 7)._replace(**{key: torch.tensor(x) for key, x in fields.items()})


def test_a_head_bootstraps_from_the_task_once_its_event_has_happened():
    segments = segments_of(
        rewards=[[[1.0, 0, 0]], [[1, 0, 0]]],
        rose=[[[1.0, 0]], [[1, 0]]],
        not_terminated=[[1.0], [0]],
        is_real=[[1.0], [1]],
    )
    values = torch.tensor([[0.0, 0, 0], [8, 4, 2]]).expand(2, -1, -1)
    targets = hindsight_targets(segments, values, taken=values[:, :1], gamma=0.5)
    assert targets[:, 0].tolist() == [[2, 2, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("second_taken", "second_is_real", "first_target"),
    [
        (2.0, 1.0, 0.5 * (2 + 0.7 * (10 - 2))),
        (-8.0, 1.0, 0.5 * 2),
        (2.0, 0.0, 0.5 * 2),
        (99.0, 0.0, 0.5 * 2),
    ],
    ids=["greedy", "far from greedy", "after the episode", "forbidden after the episode"],
)
def test_a_later_reward_counts_only_along_greedy_steps(second_taken, second_is_real, first_target):
    segments = segments_of(
        rewards=[[[0.0], [10]]],
        rose=[[[], []]],
        not_terminated=[[1.0, 1]],
        is_real=[[1.0, second_is_real]],
    )
    values = torch.tensor([[[1.0], [2], [0]]])
    taken = torch.tensor([[[1.0], [second_taken]]])
    targets = hindsight_targets(segments, values, taken, gamma=0.5)
    assert targets[0, 0, 0] == pytest.approx(first_target)


def test_the_target_of_a_worse_action_is_lowered_by_half_its_gap():
    segments = segments_of(rewards=[[[0.0]]], rose=[[[]]], not_terminated=[[1.0]], is_real=[[1.0]])
    values = torch.tensor([[[3.0], [4]]])
    assert hindsight_targets(segments, values, torch.tensor([[[2.0]]]), gamma=0.5) == 1.5


def test_a_rare_event_is_replayed_as_often_as_a_common_one():
    memory = EventMemory(features=1, events=2, actions=1)
    rose = torch.tensor([[0.0, 1]] + [[1, 0]] * 999)[:, None].expand(-1, SEGMENT_STEPS, -1)
    states = torch.ones(1000, SEGMENT_STEPS + 1, 1)
    steps = torch.ones(1000, SEGMENT_STEPS)
    memory.add(Segments(states, states, steps, torch.ones(*steps.shape, 3), rose, steps, steps))
    torch.manual_seed(0)
    shares = memory.sample(1000).rose[:, -1].mean(dim=0)
    assert shares.tolist() == pytest.approx([0.5, 0.5], abs=0.05)


def test_repeating_an_event_without_end_earns_a_bounded_bonus():
    novelty = Novelty()
    total = sum(novelty.count("agent", "wood") for _ in range(1000))
    assert total == pytest.approx(1 + 0.125 / 0.3)


@pytest.mark.filterwarnings("ignore:The planner")
@pytest.mark.parametrize(
    ("method", "novelty", "success_rate"),
    [("hashed-actor", None, 1), ("hashed-actor", 0, 0), ("event-values", None, 1)],
)
def test_novelty_leads_the_planner_along_a_chain(method, novelty, success_rate, tmp_path):
    tuning = {"method": method, "novelty": novelty}
    keys = {"tune_planner": True, "tuning": tuning, "hindsight_updates": 1}
    run = hierwrap.train("Lock-v0", tmp_path, steps=2400, **keys, **QUICK)
    assert run.result["success_rate"] == success_rate


@pytest.mark.filterwarnings("ignore:The planner")
@pytest.mark.parametrize("method", ["hashed-actor", "event-values"])
def test_a_killed_run_resumes_to_the_same_weights(method, tmp_path):
    keys = {"epoch_length": 20, "tuning": {"method": method}, "hindsight_updates": 1}
    short = Config("Lock-v0", "independent-q", steps=480, tune_planner=True).with_keys(QUICK | keys)
    train(short, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(short, tmp_path / "killed", progress=interrupt_halfway)
    train(short, tmp_path / "killed", resume=True)
    whole, killed = (hierwrap.load(tmp_path / name) for name in ("whole", "killed"))
    for name, weights in whole.executor.network.state_dict().items():
        assert torch.equal(weights, killed.executor.network.state_dict()[name])
    actor = "planner/actor/learner.safetensors"
    assert (whole.folder / actor).read_bytes() == (killed.folder / actor).read_bytes()
