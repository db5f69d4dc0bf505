import pytest

from hierwrap.core.episodes import Episode, Step
from hierwrap.envs.scienceworld.protocols import PROTOCOLS
from hierwrap.runs.scores import tabulate


def episodes(**tasks):
    return [
        Episode(task.replace("_", "-"), i, "played", "", Step("", "", 20), (Step("", "", score),))
        for task, scores in tasks.items()
        for i, score in enumerate(scores)
    ]


PLAYED = episodes(find_plant=[100, -100], find_animal=[70], power_component=[30, 30, 30])


def test_each_protocol_has_its_tasks():
    assert {name: len(p.tasks) for name, p in PROTOCOLS.items()} == {
        "multi2": 14,
        "multi2-random": 14,
        "multi2-all": 30,
        "glider": 24,
        "swiftsage": 30,
    }
    assert len(set(PROTOCOLS["multi2"].topics.values())) == 4


@pytest.mark.parametrize(
    ("name", "score", "success"),
    [
        ("multi2", ((50 + 70) / 2 + 30) / 2, 0.5 / 2 / 2),
        ("multi2-all", (100 + 0 + 70 + 90) / 6, 1 / 6),
        ("glider", (50 + 70 + 30) / 3, 0.5 / 3),
        ("swiftsage", (60 + 70 + 30) / 3, 0.5 / 3),
    ],
)
def test_each_protocol_counts_failures_and_averages_in_its_own_way(name, score, success):
    total = tabulate(PROTOCOLS[name], PLAYED)["total"]
    assert (total["score"], total["success_rate"]) == pytest.approx((score, success), abs=1e-4)
    assert total["episodes"] == 6


def test_an_interval_is_as_wide_as_the_normal_approximation_says():
    row = tabulate(PROTOCOLS["glider"], episodes(boil=[0, 100] * 50))["tasks"]["boil"]
    assert row["score_interval"] == pytest.approx([50 - 1.96 * 5, 50 + 1.96 * 5], abs=1.3)


def test_the_order_in_which_episodes_ended_does_not_matter():
    assert tabulate(PROTOCOLS["multi2"], PLAYED) == tabulate(PROTOCOLS["multi2"], PLAYED[::-1])
