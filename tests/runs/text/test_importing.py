import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hierwrap.cli.main import main
from hierwrap.core.errors import InputError
from hierwrap.runs.text import importing
from hierwrap.runs.text.datasets import import_dataset
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.text.importing import read_foreign

ACTIONS = ["open door to outside", "go to outside", "focus on tortoise"]
SEEN = [
    "A hallway.",
    "The door is now open.",
    "You move to the outside.",
    "You focus on the tortoise.",
]
OUTCOME = {"reward": [0.0, 0.5, 0.5], "score": [0.0, 0.5, 1.0], "done": [False, False, True]}
GLIDER = {
    "task_description": "Task Description:\nFind an old animal.",
    "subtask": ["Navigate to outside", "Pick the oldest"],
    "action": ACTIONS,
    "group_action": [ACTIONS[:2], ACTIONS[2:]],
    "obs": SEEN[:-1],
    "next_obs": SEEN[1:],
    **OUTCOME,
}
MULTI2 = {
    "Task Description": " Find an\u00a0old animal. ",
    "High-level Goal": GLIDER["subtask"],
    "Action": GLIDER["group_action"],
    "Obs": SEEN[:-1],
    "Next Obs": SEEN[1:],
    **OUTCOME,
}
JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=6
)


def read(folder, text, encoding="utf-8"):
    (folder / "my file.json").write_bytes(text.encode(encoding))
    return list(read_foreign([folder]))


@pytest.mark.parametrize("record", [GLIDER, MULTI2])
def test_the_files_subgoals_are_kept(tmp_path, record):
    (episode,) = read(tmp_path, json.dumps(record, indent=4))
    assert (episode.description, episode.subgoal_source) == ("Find an old animal.", "file")
    assert [(s.action, s.observation, s.score, s.subgoal, s.done) for s in episode.steps] == [
        (ACTIONS[0], SEEN[1], 0, "Navigate to outside", False),
        (ACTIONS[1], SEEN[2], 50, "Navigate to outside", True),
        (ACTIONS[2], SEEN[3], 100, "Pick the oldest", True),
    ]


def test_the_rule_cuts_where_the_file_does_not_say_which_actions_serve_which_goal(tmp_path):
    read(tmp_path, json.dumps(MULTI2 | {"Action": ACTIONS}))
    import_dataset(tmp_path / "out", [tmp_path / "my file.json"])
    (episode,) = read_episodes(tmp_path / "out" / "episodes.jsonl")
    assert (episode.subgoal_source, episode.steps[0].subgoal) == ("rule", "go to outside")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lists_and_lines_read_alike_however_they_were_saved(tmp_path, encoding):
    clean = read(tmp_path, json.dumps([GLIDER, MULTI2], indent=1))
    line = json.dumps(GLIDER)
    assert len(clean) == 2
    assert read(tmp_path, f"\r\n{line}\r\n\r\n{line}", encoding) == clean


@pytest.mark.parametrize("variation", [12, 12.0, "12"], ids=repr)
def test_a_variation_is_read_as_tables_export_it(tmp_path, variation):
    (episode,) = read(tmp_path, json.dumps(GLIDER | {"variation": variation}))
    assert episode.variation == 12


def test_scores_that_were_exported_as_text_are_read(tmp_path):
    (episode,) = read(tmp_path, json.dumps(GLIDER | {"score": ["0.0", "0.5", "1"]}))
    assert [step.score for step in episode.steps] == [0, 50, 100]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"next_obs": SEEN}, "'next_obs' has 4 entries, but there are 3 actions"),
        ({"score": [0, 50, 100]}, "between -1 and 1"),
        ({"score": [0, "n/a", 1]}, "'score' holds 'n/a', which is not a number"),
        ({"variation": 12.5}, "'variation' must be a whole number"),
        ({"action": None}, "'action' must be a list"),
        ({"obs": [1, 2, 3]}, "'obs' holds 1"),
        ({"group_action": [ACTIONS[1:]]}, "must hold the actions"),
        ({"subtask": ["Win"]}, "1 entries for 2 action groups"),
    ],
)
def test_a_bad_record_is_reported_with_its_file_and_line(tmp_path, change, message):
    with pytest.raises(InputError, match=f"my file.json:3: .*{message}"):
        read(tmp_path, f"{json.dumps(GLIDER)}\n\n{json.dumps(GLIDER | change)}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"obs": oops}', ":2: this is not JSON"),
        (f"[{json.dumps(GLIDER)},", "cut off"),
        ('{"a": ' + "[" * 10**5, "too deeply nested"),
        ("[]", "holds no episode"),
        (" " * 200_001, "limit of 200,000 bytes"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(importing, "MAX_FILE_BYTES", 200_000)
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(GLIDER)), JSON)
def test_any_value_is_read_or_refused(tmp_path_factory, key, value):
    folder = tmp_path_factory.getbasetemp() / "any"
    folder.mkdir(exist_ok=True)
    try:
        (episode,) = read(folder, json.dumps(GLIDER | {key: value}))
    except InputError as error:
        assert "my file.json:1: " in str(error)
    else:
        assert len(episode.steps) == 3


def test_the_command_writes_a_dataset_or_nothing(tmp_path, capsys):
    source = tmp_path / "glider.json"
    out = tmp_path / "out"
    command = ["data", "--import", str(source), "--out", str(out)]
    assert main(command) == 2
    assert not out.exists()
    source.write_text(json.dumps(GLIDER))
    assert main(command) == 0
    assert "2 planner, 3 executor" in capsys.readouterr().out
    assert list(read_episodes(out / "episodes.jsonl")) == list(read_foreign([source]))


PLANNER_COLUMNS = {
    "task_description": ["You are a planner.\n Task Description:\nFind an old animal."],
    "subtask": [GLIDER["subtask"]],
    "obs": [
        [
            f"Group action:[]. Current observation: {SEEN[0]}",
            f"Group action:{ACTIONS[:2]} Current observation: {SEEN[2]}",
            f"Group action: {ACTIONS[2:]}. Current observation: {SEEN[3]}",
        ]
    ],
    "reward": [[0.5, 0.42]],
    "score": [[0.5, 1.0]],
    "done": [[False, True]],
}
EXECUTOR_COLUMNS = {
    "subtask": [f"You are an executor.\n Subtask: {goal}" for goal in GLIDER["subtask"]],
    "obs": [[f"Obs: {seen}" for seen in part] for part in (SEEN[:3], SEEN[2:])],
    "action": [[f"{ACTIONS[0]}; False", f"{ACTIONS[1]}; True"], [f"{ACTIONS[2]}; True"]],
}


def test_column_wise_folders_give_the_episode_that_they_were_made_from(tmp_path):
    original = read(tmp_path, json.dumps(GLIDER))
    for name, columns in {"high_data": PLANNER_COLUMNS, "low_data": EXECUTOR_COLUMNS}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "expert.json").write_text(json.dumps(columns, indent=4))
    high = tmp_path / "high_data"
    low = tmp_path / "low_data"
    assert list(read_foreign([high, low])) == original
    (alone,) = read_foreign([high])
    assert [step.observation for step in alone.steps] == ["", *SEEN[2:]]
    with pytest.raises(InputError, match="Add its high_data"):
        list(read_foreign([low]))


def chat(*texts):
    return {
        "conversations": [
            {"from": ("human", "gpt")[i % 2], "value": t} for i, t in enumerate(texts)
        ]
    }


def test_chat_turns_give_their_actions_without_the_instruction_or_the_thoughts(tmp_path):
    turns = ["Answer with Action: X", "OK", "Find a cat.", "Thought: Hm.\nAction: look"]
    (episode,) = read(tmp_path, json.dumps([chat(*turns, "Observation: A cat.", "Action: pet")]))
    assert episode.description == "Find a cat."
    steps = [(step.action, step.observation, step.score) for step in episode.steps]
    assert steps == [("look", "A cat.", 0), ("pet", "", 100)]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([*PLANNER_COLUMNS, "conversations"]), JSON)
def test_any_column_is_read_or_refused(tmp_path_factory, key, value):
    folder = tmp_path_factory.getbasetemp() / "columns"
    folder.mkdir(exist_ok=True)
    try:
        assert len(read(folder, json.dumps(PLANNER_COLUMNS | {key: value}))) == 1
    except InputError as error:
        assert "my file.json:1: " in str(error)


@pytest.mark.parametrize("key", ["subtask", "Subgoals"])
def test_a_label_for_each_step_is_kept(tmp_path, key):
    flat = {k: v for k, v in MULTI2.items() if k not in ("High-level Goal", "Action")}
    labels = ["Navigate to outside", "Navigate to outside", "Pick the oldest"]
    labelled = read(tmp_path, json.dumps(flat | {"action": ACTIONS, key: labels}))
    assert labelled == read(tmp_path, json.dumps(GLIDER))


def test_an_episode_that_calls_itself_a_failure_is_no_demonstration(tmp_path):
    (episode,) = read(tmp_path, json.dumps(GLIDER | {"Success": False}))
    assert not episode.is_demonstration


def test_columns_that_end_on_a_gain_below_the_full_score_are_not_solved(tmp_path):
    short = PLANNER_COLUMNS | {"reward": [[0.25, 0.25]], "score": [[0.25, 0.5]]}
    (episode,) = read(tmp_path, json.dumps(short))
    assert episode.score == 50


def test_subgoals_that_begin_and_end_alike_keep_their_own_observations(tmp_path):
    high = {key: column * 2 for key, column in PLANNER_COLUMNS.items()}
    low = {key: [column[0]] * 2 for key, column in EXECUTOR_COLUMNS.items()}
    low["obs"][1] = [SEEN[0], "The door is already open.", SEEN[2]]
    episodes = read(tmp_path, json.dumps([high, low]))
    assert [e.steps[0].observation for e in episodes] == [SEEN[1], "The door is already open."]


def test_all_that_is_not_read_is_counted_and_printed(tmp_path, capsys):
    source = tmp_path / "source"
    source.mkdir()
    (source / "a.json").write_text(json.dumps(MULTI2 | {"Action": ACTIONS, "thoughts": ["Hm."]}))
    (source / "b.json").write_text(json.dumps(EXECUTOR_COLUMNS | {"obs": [[], SEEN[2:]]}))
    (source / "c.parquet").write_text("")
    main(["data", "--import", str(source), "--out", str(tmp_path / "out")])
    printed = capsys.readouterr().out.splitlines()
    assert {line.removeprefix("note").strip() for line in printed if line.startswith("note")} == {
        "1 files that end in '.parquet', not read",
        "1 values of 'thoughts', which is not read",
        "1 episodes whose subgoals are not tied to actions, cut afresh",
        "1 executor entries without one more 'obs' than 'action', dropped",
        "1 executor entries that belong to no episode, dropped",
    }


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "glider.json"
    path.write_text(json.dumps(GLIDER))
    return path


@pytest.mark.parametrize(
    "flag",
    [
        "--tasks boil",
        "--variations 10",
        "--noisy 0",
        "--failing 2",
        "--seed 1",
        "--workers 2",
        "--ray local",
    ],
)
def test_a_flag_that_an_import_cannot_use_is_refused(source, tmp_path, capsys, flag):
    main(["data", "--import", str(source), "--out", str(tmp_path / "out"), *flag.split()])
    assert f"{flag.split()[0]} would do nothing" in capsys.readouterr().err


def test_a_second_import_flag_adds_its_files_and_each_file_is_read_once(source, tmp_path):
    other = tmp_path / "other.json"
    other.write_text(json.dumps(MULTI2))
    flags = ["--import", str(other), "--import", str(source), str(source)]
    main(["data", *flags, "--out", str(tmp_path / "out")])
    assert len(list(read_episodes(tmp_path / "out" / "episodes.jsonl"))) == 2


def test_the_same_files_import_into_the_same_folder_again(source, tmp_path):
    first = import_dataset(tmp_path / "out", [source])
    assert import_dataset(tmp_path / "out", [source]) == first


def test_changed_files_do_not_replace_a_dataset(source, tmp_path):
    import_dataset(tmp_path / "out", [source])
    source.write_text(json.dumps([GLIDER, GLIDER]))
    with pytest.raises(InputError, match="before a change to the imported files"):
        import_dataset(tmp_path / "out", [source])


def test_every_file_of_a_dataset_grows_linearly_with_an_episode(tmp_path):
    sizes = {}
    for length in (300, 1200):
        steps = {key: [f"go {i % 10}" for i in range(length)] for key in ("action", "subtask")}
        texts = {key: ["Ok."] * length for key in ("obs", "next_obs")}
        record = {"task_description": "Walk.", "score": [0] * (length - 1) + [1], **steps, **texts}
        source = tmp_path / f"{length}.json"
        source.write_text(json.dumps(record))
        import_dataset(tmp_path / str(length), [source], prompt="raw")
        files = (tmp_path / str(length)).glob("*.jsonl")
        sizes[length] = {path.name: path.stat().st_size for path in files}
    assert max(sizes[1200][name] / size for name, size in sizes[300].items()) < 4.2
