import json

import pytest
from datasets import Dataset

from hierwrap.cli.main import main
from hierwrap.core.errors import InputError
from hierwrap.envs.scienceworld import ScienceWorld
from hierwrap.envs.scienceworld import task as text_task
from hierwrap.envs.scienceworld.cutting import cut_by_llm
from hierwrap.envs.scienceworld.tasks import TASKS
from hierwrap.runs.scienceworld.datasets import build_dataset
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.workers import Workers

TWO_TASKS = "find-plant,lifespan-longest-lived"
FILES = ("episodes.jsonl", "planner.jsonl", "executor.jsonl", "counts.json")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "with space"
    assert main(["data", "--out", str(folder), "--tasks", TWO_TASKS, "--variations", "2"]) == 0
    return folder


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_it_holds_solved_noisy_and_failing_episodes(built):
    episodes = list(read_episodes(built / "episodes.jsonl"))
    demos, noisy, failing = (episodes[start::3] for start in range(3))
    assert [episode.score for episode in demos] == [100] * 4
    assert any(not step.expert for episode in noisy for step in episode.steps)
    assert any(episode.score == -100 for episode in failing)
    assert all(step.subgoal for episode in episodes for step in episode.steps)


def test_samples_follow_their_episode(built):
    demo = next(read_episodes(built / "episodes.jsonl"))
    plan = rows(built / "planner.jsonl")[0]["plan"]
    steps = rows(built / "executor.jsonl")
    steps = steps[: len(demo.steps)]
    assert [step["subgoal"] for step in steps if step["reply"].endswith(" [done]")] == plan
    assert all(step["subgoal_reached"] == step["terminal"] for step in steps)
    assert sum(step["env_reward"] for step in steps) == pytest.approx(1)


def test_an_interrupted_build_resumes_on_other_workers_to_the_same_bytes(built, tmp_path):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_dataset(tmp_path, TWO_TASKS, variations=2, progress=interrupt)
    with (tmp_path / "journal.jsonl").open("a") as journal:
        journal.write('{"format": 1, "job": ["lifesp')
    seen = []
    build_dataset(
        tmp_path, TWO_TASKS, variations=2, workers=Workers(2), progress=lambda n, _: seen.append(n)
    )
    assert seen == [3, 4]
    assert all((tmp_path / name).read_bytes() == (built / name).read_bytes() for name in FILES)


def test_no_dev_or_test_variation_is_in_any_dataset(built, tmp_path, monkeypatch):
    """Ask for every variation of all 30 tasks, and note which ones would be played."""
    asked = []
    monkeypatch.setattr(text_task, "demonstrate", lambda env, *job: asked.append(job))
    build_dataset(tmp_path, "all", variations=10**6)
    stored = {(row["task"], row["variation"]) for name in FILES[:3] for row in rows(built / name)}
    with ScienceWorld() as env:
        dev, test = ({(t, v) for t in TASKS for v in env.variations(t, s)} for s in ("dev", "test"))
    assert len(test) == 1819
    assert {task for task, _ in asked} == set(TASKS)
    assert stored <= set(asked)
    assert not set(asked) & (dev | test)


def test_a_gold_path_that_falls_short_is_left_out_and_counted(tmp_path, monkeypatch):
    whole = ScienceWorld.gold_path
    monkeypatch.setattr(ScienceWorld, "gold_path", lambda *arguments: whole(*arguments)[:-2])
    counts = build_dataset(tmp_path, "find-non-living-thing", variations=2)
    assert (len(counts["left_out"]), counts["executor_samples"]) == (2, 0)


def test_hugging_face_datasets_loads_each_file(built, tmp_path):
    for name in FILES[:3]:
        loaded = Dataset.from_json(str(built / name), cache_dir=str(tmp_path))
        assert loaded.to_list() == rows(built / name)


def test_a_models_cuts_are_verified(built):
    demo = next(read_episodes(built / "episodes.jsonl"))
    last = len(demo.steps)
    prompts = []
    replies = ["1-2: wander", f"1-{last}: go to foundry", f"```\n1-{last}: deliver a plant\n```"]

    def model(prompt):
        prompts.append(prompt)
        return replies[len(prompts) - 1]

    cut = cut_by_llm(demo, model)
    assert f"covered 2 of the {last}" in prompts[1]
    assert "is not what step" in prompts[2]
    assert (cut.subgoal_source, {s.subgoal for s in cut.steps}) == ("llm", {"deliver a plant"})
    fallen = cut_by_llm(demo, lambda prompt: "No idea.")
    assert (fallen.subgoal_source, fallen.steps) == ("fallback", demo.steps)


def test_other_settings_never_overwrite_a_dataset(built):
    with pytest.raises(InputError, match="started with variations=2, not 3"):
        build_dataset(built, TWO_TASKS, variations=3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tasks find-plnt", "Did you mean 'find-plant'"),
        ("--variations 0", "at least 1"),
        ("--cutter random", "takes 'rule' or a model"),
    ],
)
def test_bad_flags_get_one_line_and_write_nothing(flags, message, tmp_path, capsys):
    assert main(["data", "--out", str(tmp_path / "new"), *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
