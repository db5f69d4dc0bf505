import json
from dataclasses import replace

import gymnasium as gym
import psutil
import pytest

import hierwrap
from hierwrap.cli.printing import print_result
from hierwrap.core.errors import InputError
from hierwrap.envs import scienceworld
from hierwrap.envs.scienceworld import SimulatorError
from hierwrap.envs.scienceworld.protocols import PROTOCOLS
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.runs.scienceworld.evaluation import run_protocol
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.workers import Workers

SHORT = replace(PROTOCOLS["multi2"], max_steps=12, variations=2)
TERMS = {"task": "find-non-living-thing,power-component", "split": "dev", "planner": "rule"}


def walker(turns):
    """Follow subgoals to rooms, and then focus on a box, or else fail."""
    return [walk(turn.memory.room, turn.subgoal.removeprefix("go to ")) for turn in turns]


def walk(room, goal):
    if goal in room.doors:
        return f"go to {goal}" if goal in room.open_doors else f"open door to {goal}"
    boxes = [thing.name for thing in room.things if thing.name.endswith(" box")]
    return f"focus on {boxes[0] if boxes else 'air'}", "fallback"


def jvms():
    return {child for child in psutil.Process().children() if child.name() == "java"}


@pytest.fixture(scope="module")
def whole():
    return run_protocol(walker, SHORT, worlds=2, **TERMS)


def test_the_result_names_its_protocol_tasks_and_deciders(whole, capsys):
    assert whole.protocol == "multi2 (changed rules, dev split, 4 of its episodes)"
    topics = whole.details["topics"]
    assert (
        whole.score == (topics["Classification"]["score"] + topics["Electricity"]["score"]) / 2 > 0
    )
    assert set(whole.details["action_sources"]) == {"executor", "fallback"}
    print_result(whole)
    assert "find-non-living-thing 2 " in " ".join(capsys.readouterr().out.split())


def test_episodes_outlive_a_dead_jvm_and_other_workers_finish_to_the_same_result(whole, tmp_path):
    others, starts = jvms(), []

    def note(done, total):
        starts.append(done)

    def killer(turns):
        if (tmp_path / "episodes.jsonl").exists():
            (jvms() - others).pop().kill()
        return walker(turns)

    killer.fingerprint = "walker"
    with pytest.raises(SimulatorError, match="lost its Java process"):
        run_protocol(killer, SHORT, worlds=1, out=tmp_path, **TERMS)
    (kept,) = read_episodes(tmp_path / "episodes.jsonl")
    assert kept.steps[0].subgoal and jvms() == others
    resumed = run_protocol(
        walker, SHORT, worlds=1, workers=Workers(2), out=tmp_path, progress=note, **TERMS
    )
    assert (resumed, starts) == (whole, [2, 3, 4])
    assert json.loads((tmp_path / "protocol.json").read_text())["protocol"]["max_steps"] == 12
    with pytest.raises(InputError, match="started with planner='rule', not 'none'"):
        run_protocol(walker, SHORT, out=tmp_path, **TERMS | {"planner": "none"})


def test_a_list_among_the_arguments_is_guarded_unless_the_folder_predates_that(tmp_path, request):
    def make(planner="rule", colours=(), **arguments):
        return scienceworld.make(planner=planner, **arguments)

    def play(colour):
        terms = TERMS | {"env_id": "Coloured-v0", "colours": [colour]}
        return run_protocol(walker, replace(SHORT, max_steps=1), episodes=1, out=tmp_path, **terms)

    text_task = ENVIRONMENTS["HierScienceWorld-v0"].text_task
    hierwrap.register("Coloured-v0", make, text_task=text_task)
    request.addfinalizer(lambda: (ENVIRONMENTS.pop("Coloured-v0"), gym.registry.pop("Coloured-v0")))
    first = play("red")
    with pytest.raises(InputError, match="started with colours="):
        play("blue")
    stored = json.loads((tmp_path / "protocol.json").read_text())
    del stored["nested_arguments"]
    (tmp_path / "protocol.json").write_text(json.dumps(stored))
    assert play("red") == first


def test_a_transcript_keeps_the_planners_exchanges_and_counts(tmp_path):
    replies = iter(["", "think", "rest"])
    result = run_protocol(
        lambda turns: ["wait1 [done]"],
        replace(SHORT, max_steps=2),
        episodes=1,
        out=tmp_path,
        planner=lambda prompt: next(replies),
    )
    exchanges = json.loads((tmp_path / "episodes.jsonl").read_text())["exchanges"]
    assert [(e["step"], e["reply"], bool(e["rejection"])) for e in exchanges] == [
        (0, "", True),
        (0, "think", False),
        (1, "rest", False),
    ]
    assert (result.planner["calls"], result.planner["rejected"]) == (3, 1)


def test_a_subgoal_counts_each_time_it_is_given_or_kept_by_a_fallback():
    replies = iter(["rest", "rest", "", ""])
    actions = iter(["wait1", *["wait1 [done]"] * 4])
    with pytest.warns(UserWarning, match="the fallback decides"):
        result = run_protocol(
            lambda turns: [next(actions)],
            replace(SHORT, max_steps=5),
            episodes=1,
            planner=lambda prompt: next(replies),
            retries=0,
        )
    assert result.details["subgoal_sources"] == {"llm": 2, "fallback": 2}
    assert result.planner["fallbacks"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"protocol": "multi"}, "Did you mean 'multi2'"),
        ({"task": "boil"}, "Unknown task of the protocol multi2 'boil'"),
        ({"max_steps": 500}, "sets max_steps"),
        ({"worlds": 0}, "at least 1"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        run_protocol(walker, planner="none", **arguments)
