import pytest
from scipy import stats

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


@pytest.mark.parametrize(("won", "lost"), [(0, 2), (10, 0), (93, 7), (1, 0)])
def test_a_success_rate_has_wilsons_interval_even_if_all_episodes_end_alike(won, lost):
    row = tabulate(PROTOCOLS["glider"], episodes(boil=[100] * won + [0] * lost))["tasks"]["boil"]
    expected = stats.binomtest(won, won + lost).proportion_ci(method="wilson")
    assert row["success_interval"] == pytest.approx(list(expected), abs=1e-4)


@pytest.mark.parametrize(("name", "effective_episodes"), [("multi2-all", 16), ("glider", 12)])
def test_a_total_is_less_certain_if_its_episodes_differ_in_weight(name, effective_episodes):
    played = episodes(boil=[100] * 4, melt=[100] * 12)  # 1 / (0.25 / 4 + 0.25 / 12) = 12
    expected = stats.binomtest(effective_episodes, effective_episodes).proportion_ci(
        method="wilson"
    )
    interval = tabulate(PROTOCOLS[name], played)["total"]["success_interval"]
    assert interval == pytest.approx(list(expected), abs=1e-4)


def test_the_order_in_which_episodes_ended_does_not_matter():
    assert tabulate(PROTOCOLS["multi2"], PLAYED) == tabulate(PROTOCOLS["multi2"], PLAYED[::-1])
