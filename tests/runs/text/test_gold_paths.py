"""A text environment with gold paths and valid actions, and no expert."""

import io
import json
import signal
from functools import partial

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.core.episodes import Episode, Step
from hierwrap.core.errors import InputError
from hierwrap.envs.text.finding import SubgoalFinder
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.registry.text_tasks import find_text_task
from hierwrap.runs.checking.demonstrations import demonstration_notes
from hierwrap.runs.config import read_config
from hierwrap.runs.progress import silent
from hierwrap.runs.text import hindsight
from hierwrap.runs.text.datasets import build_dataset, import_dataset
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.text.evaluation import run_protocol
from hierwrap.runs.text.sampling import executor_examples, flat_examples, planner_examples
from hierwrap.runs.text.training_data import TrainingData
from hierwrap.runs.trainer import train
from tests.policies.llm.test_server import server  # noqa: F401
from tests.policies.llm.tiny import tiny_model

ID = "Tower-v0"
SPLITS = {"train": range(100, 200), "dev": [50, 51], "test": [7, 3]}


class Tower(gym.Env):
    """Climb the floors and take the task's thing, then climb again and ring the bell."""

    def __init__(self, task="gem", floors=1):
        self.gold = ["up"] * floors + [f"take {task}", "up", "ring"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.todo = list(self.gold)
        return f"Find the {self.gold[-3][5:]}.", {"todo": self.todo}

    def step(self, action):
        is_right = action == self.todo[0]
        self.todo = self.todo[is_right:]
        info = {"todo": self.todo, "score": 50 * (len(self.todo) <= 2) + 50 * (not self.todo)}
        return "Ok." if is_right else "No.", 0.0, not self.todo, False, info


class Ford(gym.Env):
    """A jump gets across one time in four, and wading always. Most gold paths are lucky jumps."""

    def reset(self, *, seed=None, options=None):
        self.is_lucky = seed % 4 == 0
        self.gold = ["jump"] if self.is_lucky else ["wade"] * (seed % 8 == 1)
        return "Cross.", {"todo": self.gold}

    def step(self, action):
        return "Ok.", float(action == "wade" or self.is_lucky), True, False, {}


def register(env=Tower, **changes):
    arguments = {
        "demonstration": lambda obs, info: info["todo"],
        "valid_actions": lambda obs, info: {info["todo"][0], "nap"},
        "tasks": ["gem", "hat"],
        "splits": SPLITS,
        "max_steps": 12,
    }
    gym.registry.pop(ID, None)
    hierwrap.register_text(ID, env, **arguments | changes)


@pytest.fixture(autouse=True)
def registered():
    register()
    yield
    ENVIRONMENTS.pop(ID, None)
    gym.registry.pop(ID, None)


def dataset(folder, **arguments):
    build_dataset(folder, env_id=ID, **{"variations": 6} | arguments)
    return list(read_episodes(folder / "episodes.jsonl"))


def test_a_dataset_has_found_subgoals_for_each_task_from_the_given_train_seeds(tmp_path):
    demos = dataset(tmp_path, noisy=0, failing=0, env_arguments={"floors": 2})
    subgoals = {demo.task: [step.subgoal for step in demo.steps] for demo in demos}
    assert subgoals["hat"] == ["take hat"] * 3 + ["ring"] * 2
    assert subgoals["gem"][0] == "take gem"
    assert {demo.variation for demo in demos} <= set(SPLITS["train"])


def test_noise_is_drawn_from_the_valid_actions_and_ends_no_subgoal(tmp_path):
    mistakes = [step for each in dataset(tmp_path) for step in each.steps if not step.expert]
    assert "nap" in {step.action for step in mistakes}
    assert not any(step.done for step in mistakes)
    assert all(step.subgoal for step in mistakes)


class Clumsy(gym.Env):
    """Take the cup, walk, and serve it. Dropping the cup undoes the first step."""

    def reset(self, *, seed=None, options=None):
        self.has_cup = False
        return "Serve the cup.", {"todo": ["take cup", "walk", "serve cup"], "valid": ["take cup"]}

    def step(self, action):
        self.has_cup = action == "take cup" or (self.has_cup and action != "drop cup")
        valid = ["drop cup", "serve cup", "walk"] if self.has_cup else ["take cup", "walk"]
        return "Ok.", float(action == "serve cup"), action == "serve cup", False, {"valid": valid}


def test_a_mistake_is_repaired_and_only_the_repair_is_cloned(tmp_path):
    register(Clumsy, tasks=(), valid_actions=lambda obs, info: info["valid"])
    config = read_config(ID).with_keys({"model": tiny_model(), "variations": 50})
    data = TrainingData(config, find_text_task(ID), tmp_path, silent)
    data.load()
    plays = {tuple(step.action for step in each.steps) for each in data.demonstrations}
    assert ("take cup", "walk", "drop cup", "take cup", "serve cup") in plays
    cloned = {example.transition.action for example in data.to_clone(executor_examples)}
    assert not any("drop" in action for action in cloned)


@pytest.mark.parametrize(
    ("reply", "source", "first"),
    [("1-3: climb\n4: call", "llm", "climb"), ("No idea.", "fallback", "take gem")],
)
def test_a_model_cuts_gold_paths_and_the_finder_stands_in_for_it(reply, source, first, tmp_path):
    episodes = dataset(tmp_path, tasks="gem", llm=lambda prompt: reply)
    assert {(each.subgoal_source, each.steps[0].subgoal) for each in episodes} == {(source, first)}


@pytest.mark.parametrize(("llm", "first"), [(None, "take gem"), (lambda _: "1-4: win", "win")])
def test_imported_episodes_are_cut_in_the_same_ways(llm, first, tmp_path):
    steps = {"action": Tower().gold, "obs": [""] * 4, "next_obs": ["Ok."] * 4}
    record = {"task_description": "Find the gem.", "score": [0, 0.5, 0.5, 1], **steps}
    (tmp_path / "plays.json").write_text(json.dumps(record))
    import_dataset(tmp_path / "data", [tmp_path / "plays.json"], env_id=ID, llm=llm)
    (episode,) = read_episodes(tmp_path / "data" / "episodes.jsonl")
    assert episode.steps[0].subgoal == first


def test_an_evaluation_plays_the_chosen_task_with_its_arguments_on_the_test_seeds(tmp_path):
    keys = {"executor": "random-action", "task": "hat", "floors": 3, "episodes": 0}
    result = hierwrap.evaluate(ID, out=tmp_path, **keys)
    episodes = list(read_episodes(tmp_path / "episodes.jsonl"))
    assert {(each.description, each.variation) for each in episodes} == {
        ("Find the hat.", 7),
        ("Find the hat.", 3),
    }
    assert all(len(each.steps) >= 6 for each in episodes)
    assert (result["protocol"], result["valid_actions"]) == ("seeds", ["drawn at random"])
    assert result["invalid_actions"] == 0


def test_a_result_counts_invalid_and_repeated_actions():
    def stubborn(turns):
        return ["up" if not turn.steps else "fly" for turn in turns]

    details = run_protocol(stubborn, env_id=ID, planner="none").details
    assert details["mean_steps"] == 12
    assert details["invalid_actions"] == pytest.approx(11 / 12, abs=1e-4)
    assert details["repeated_actions"] == pytest.approx(10 / 12, abs=1e-4)


def test_react_reads_the_valid_actions_and_the_users_examples(server):  # noqa: F811
    keys = {"executor": "react", "model": "openai:echo", "episodes": 1, "constrain": False}
    result = hierwrap.evaluate(ID, examples="Action: tiptoe", **keys)
    prompt = server.requests[0]["messages"][0]["content"]
    assert "Action: tiptoe" in prompt
    assert "spoon" not in prompt
    assert "Actions: nap; up" in prompt
    assert result["valid_actions"] == ["listed in the prompt"]


def test_reflexion_plays_each_trial_and_reports_the_last(tmp_path):
    register(max_steps=2)
    keys = {"model": tiny_model(), "max_tokens": 2, "episodes": 1}
    result = hierwrap.evaluate(ID, executor="reflexion", out=tmp_path, **keys)
    assert result["episodes"] == 1
    assert json.loads((tmp_path / "trial-1" / "episodes.jsonl").read_text())["score"] < 100


def test_reflexion_reads_only_the_lessons_of_its_own_variation(server):  # noqa: F811
    register(max_steps=1, tasks=["gem"])  # both test variations open with the same words
    hierwrap.evaluate(ID, executor="reflexion", model="openai:echo", trials=2, episodes=0)
    last_prompt = server.requests[-1]["messages"][-1]["content"]
    assert last_prompt.count("Lesson:") == 1


def test_random_actions_differ_between_variations_that_open_with_the_same_words():
    register(tasks=["gem"], splits=SPLITS | {"test": range(300, 364)}, max_steps=7)
    result = hierwrap.evaluate(ID, executor="random-action", episodes=0)
    assert 0.3 < result["success_rate"] < 0.7  # 4 right draws of 7 have the chance 0.5


class Stubborn:
    """A planner that always prefers one subgoal."""

    def __call__(self, prompt):
        return "nap"

    def likeliest_replies(self, prompt, count):
        return ["nap", "ring"]


class Tiring(Tower):
    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, reward, terminated, truncated, info | {"score": 1 if action == "nap" else 9}


@pytest.mark.parametrize(
    ("break_loops", "actions", "subgoals"),
    [
        (False, ["up", "nap [done]", "nap [done]"], ["nap", "nap", "nap"]),
        (True, ["up", "nap [done]"], ["nap", "ring"]),
        (True, ["up [done]", "up [done]"], ["nap", "ring"]),
    ],
)
def test_a_subgoal_that_was_tried_in_vain_gives_way_to_the_next(break_loops, actions, subgoals):
    register(Tiring, max_score=100)
    env = gym.make(ID, planner=Stubborn(), break_loops=break_loops)
    env.reset(seed=0)
    assert [env.step(action)[-1]["subgoal"] for action in actions] == subgoals


def test_play_lists_the_valid_actions(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("up"))
    assert main(["play", ID, "--planner", "none", "--set", "task=hat"]) == 0
    assert "[valid actions: nap; take hat]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"splits": SPLITS | {"dev": [150]}}, "150 is in both train and dev"),
        ({"splits": {"train": [1]}}, "keys train, dev, test"),
        ({"tasks": "gem"}, "list of names"),
        ({"expert": lambda obs, info: ("a", "b")}, "not both"),
        ({"demonstration": lambda obs: []}, r"function of \(obs, info\)"),
        ({"demonstration": lambda obs, info: "up"}, "Return a list of strings"),
        ({"valid_actions": lambda obs, info: [1]}, "Return a list of strings"),
    ],
)
def test_a_bad_registration_is_refused(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        register(**changes)
        dataset(tmp_path)


def test_a_dataset_refuses_an_argument_that_the_game_does_not_take(tmp_path):
    with pytest.raises(InputError, match="flors"):
        dataset(tmp_path, env_arguments={"flors": 2})


def test_an_argument_that_the_protocol_fixes_is_refused_before_training(tmp_path):
    register()
    with pytest.raises(InputError, match=r"sets max_steps=12.*register_text"):
        hierwrap.train(ID, tmp_path / "run", max_steps=30)
    assert not (tmp_path / "run").exists()


def test_a_check_shows_the_subgoals_that_will_be_found():
    register()
    (note,) = demonstration_notes(read_config(ID))
    assert "'take gem', 'ring', over 4 actions" in note


def played(*steps, variation=0):
    made = tuple(Step(action, "", score) for action, score in steps)
    return Episode("gem", variation, "played", "gem bin box", Step("", ""), made)


def lessons_of(role, attempts, finders):
    found = hindsight.lessons(find_text_task(ID), role, attempts, finders)
    return [lesson.transition.action for lesson in found]


def test_a_lesson_is_where_the_best_attempt_differs_from_a_worse_one():
    register()
    best = played(("take gem", 50), ("put box", 100))
    slow = played(("take gem", 50), ("up", 50), ("put box", 100))
    wrong = played(("take gem", 50), ("put bin", 0))
    for worse in (slow, wrong):
        assert lessons_of(flat_examples, [worse, best], finders={}) == ["put box"]


def test_attempts_that_end_alike_or_on_other_variations_give_no_lesson():
    register()
    attempts = [played(("up", 100)), played(("down", 100)), played(("wait", 0), variation=1)]
    assert lessons_of(flat_examples, attempts, finders={}) == []


def test_an_unsolved_attempt_teaches_the_subgoals_that_it_reached():
    register()
    demo = played(("up", 0), ("take gem", 50), ("up", 50), ("put box", 100))
    better = played(("up", 0), ("take gem", 50), ("up", 50))
    worse = played(("up", 0), ("take hat", 0))
    planner = partial(planner_examples, whole_plan=False)
    assert lessons_of(planner, [worse, better], {"gem": SubgoalFinder([demo])}) == ["take gem"]


def ford_config(executor):
    register(Ford, tasks=(), splits=None, valid_actions=lambda obs, info: ["jump", "wade"])
    cloning = {"learning_rate": 5e-3, "rank": 16, "batch_size": 32, "epochs": 8}
    play = {"rounds": 1, "episodes": 48, "temperature": 1.0, "rehearsal": 0.0}
    play |= {"learning_rate": 2e-3, "planner_tokens": 1500, "executor_tokens": 6000}
    settings = {"model": tiny_model(width=96), "variations": 200, "noisy": 0, "failing": 0}
    settings |= {"planner_sft": cloning, "executor_sft": cloning, "play": play, "max_tokens": 14}
    settings |= {"planner_tokens": 3000, "executor_tokens": 0}
    changes = {"executor": executor, "episodes": 8, "worlds": 48, "settings": {"multi2": settings}}
    return read_config(ID).updated(changes)


def test_play_corrects_what_cloning_has_learnt_and_a_report_shows_the_failures(tmp_path):
    config = ford_config("multi2-play")
    assert read_config(ID).executor == "multi2-sft"
    result = train(config, tmp_path / "run")
    cloned = hierwrap.evaluate(tmp_path / "run", executor="multi2-sft", out=tmp_path / "cloned")
    assert cloned["success_rate"] == 0.25
    assert result.success_rate == 1
    assert result.details["accuracy"] == {"planner": 1, "executor": pytest.approx(1 / 3, abs=0.01)}
    assert min(each.variation for each in read_episodes(tmp_path / "run/play-1.jsonl")) >= 2000

    assert main(["report", str(tmp_path / "run"), "--out", str(tmp_path / "trained.html")]) == 0
    assert main(["report", str(tmp_path / "cloned"), "--out", str(tmp_path / "report.html")]) == 0
    page = (tmp_path / "report.html").read_text()
    first = json.loads(page.split('application/json">')[1].split("</script>")[0])[0]
    assert first["title"].endswith("score 0")
    assert first["steps"][0]["exchanges"][0]["prompt"] == "Cross.\nPlan:"
    assert first["steps"][0]["executor_prompt"].endswith("Possible: no\nAction:")


def test_learning_from_play_resumes_to_the_same_weights(tmp_path):
    brief = ["executor_sft.epochs=1", "play.episodes=4", "play.rounds=2", "episodes=1"]
    config = ford_config("single-play").assigned(
        [*brief, "planner_tokens=99", "play.executor_tokens=9"]
    )

    def interrupt(stage, done, total):
        if stage == "play 2":
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "cut", progress=interrupt)
    train(config, tmp_path / "cut", resume=True)
    train(config, tmp_path / "whole")
    cut, whole = tmp_path.glob("*/flat-play/adapter_model.safetensors")
    assert cut.read_bytes() == whole.read_bytes()
