"""Each stored episode holds its own counts, and an evaluation keeps the rules it began with."""

import json
from dataclasses import asdict, dataclass

import pytest

from hierwrap.envs.text.task import EvalProtocol
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.registry.text_tasks import find_text_task
from tests.runs.text.quests import ID, INVALID, PATH, play, register  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore:The planner")

# The first player ends before the second, which falls back five times meanwhile and afterwards.
SCRIPTS = PATH, ["wait [done]"] * 6
LOST = {"planner": lambda prompt: "" if INVALID in prompt else "go", "retries": 0}


def counts(result):
    return [result.planner[key] for key in ("decisions", "fallbacks", "rejected")]


def test_all_decisions_and_fallbacks_are_counted(register):
    register(max_score=3)
    assert counts(play(*SCRIPTS, **LOST)) == [7, 5, 5]


def test_a_subset_of_a_stored_evaluation_has_its_own_counts(register, tmp_path):
    register(max_score=3)
    play(*SCRIPTS, out=tmp_path, **LOST)
    subset = play(*SCRIPTS, out=tmp_path, episodes=1, **LOST)
    assert [*counts(subset), subset.planner["calls"]] == [1, 0, 0, 1]


def test_the_batchs_counts_in_an_older_record_are_corrected(register, tmp_path):
    register(max_score=3)
    play(*SCRIPTS, out=tmp_path, **LOST)
    path = tmp_path / "episodes.jsonl"
    first = json.loads(path.read_text().splitlines()[0])
    first["planner"] = {"calls": 5, "cache_hits": 0, "rejected": 3, "fallbacks": 3}
    path.write_text(json.dumps(first) + "\n")
    assert counts(play(*SCRIPTS, out=tmp_path, episodes=1, **LOST)) == [1, 0, 0]


@pytest.mark.parametrize(
    "planning",
    [
        {"planner": lambda prompt: "a; b; c", "queue": True},
        {"planner": "rule", "rule": lambda obs, info: ["a", "b", "c"]},
    ],
)
def test_a_subgoal_from_a_queue_is_no_decision(register, planning):
    register(max_score=3)
    assert play(["wait [done]"] * 6, **planning).planner["decisions"] == 2


def test_an_action_that_is_too_long_for_the_environment_is_counted(register):
    register(max_score=3)
    sources = play(["x" * 2000]).details["action_sources"]
    assert sources == {"executor, cut off": 1, "executor": 5}


@dataclass(frozen=True)
class CappedProtocol(EvalProtocol):
    max_moves: int | None = 50


@pytest.fixture
def capped(register, tmp_path, monkeypatch):
    """Begin an evaluation, and then give its protocol a cap on moves."""
    register(max_score=3)
    play(PATH, out=tmp_path)
    task = find_text_task(ID)
    task.protocols = {"seeds": CappedProtocol(**asdict(task.protocols["seeds"]))}
    monkeypatch.setitem(ENVIRONMENTS, ID, ENVIRONMENTS[ID]._replace(text_task=lambda: task))
    return tmp_path


def test_an_evaluation_from_before_a_cap_resumes_under_another_label(capped):
    assert play(PATH, PATH, out=capped).protocol == "seeds (changed rules, 2 of its episodes)"


def test_a_result_states_the_rules_that_it_was_played_under(capped):
    results = play(PATH, PATH, out=capped), play(PATH, PATH)
    assert [result.details["rules"]["max_moves"] for result in results] == [None, 50]
