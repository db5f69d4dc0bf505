"""The history of an agent's subgoals."""

from hierwrap.core.subgoals import HISTORY_LENGTH, Ending
from tests.fakes import RIGHT, STAY, corridor


class Counter:
    """Numbers its subgoals, and keeps the history that it was last shown."""

    def __init__(self):
        self.count = 0

    def plan(self, situations):
        self.count = self.count + 1
        self.history = situations[0].history
        return [self.count]


def test_a_planner_sees_how_its_latest_subgoals_ended():
    planner = Counter()
    env = corridor("gymnasium", planner, replan_every=1)
    env.reset()
    for action in (RIGHT, STAY):
        env.step(action)
    assert planner.history == [(1, Ending.REACHED), (2, Ending.EXPIRED)]
    for _ in range(298):
        env.step(STAY)
    assert [attempt.subgoal for attempt in planner.history] == [*range(301 - HISTORY_LENGTH, 301)]
    env.reset()
    assert planner.history == []
