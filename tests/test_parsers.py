"""Whatever a file or a model says is read rightly or refused, and never crashes a reader."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hierwrap
from hierwrap.core.episodes import Episode, Step
from hierwrap.core.errors import InputError
from hierwrap.envs.scienceworld.cutting import cut_by_llm
from hierwrap.envs.scienceworld.memory import memories_of
from hierwrap.envs.starcraft import read_map
from hierwrap.runs.records import read_records, resume_records, write_records
from hierwrap.runs.text.episode_files import read_episode

EPISODE = Episode("boil", 3, "gold", "Boil.", Step("look", "A room."), (Step("wait", "So."),) * 4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers") / "é file.txt"


@given(
    st.lists(st.lists(st.booleans(), min_size=3, max_size=3), max_size=5), st.sampled_from("\n\r")
)
def test_a_text_map_reads_as_it_was_written(path, rows, ending):
    cliffs = np.array([*rows, [False] * 3])
    path.write_bytes(ending.join(map("".join, np.where(cliffs, "#", "."))).encode("utf-8-sig"))
    assert (read_map(path).cliffs[::-1] == cliffs).all()


@given(st.text("#.STst \n\r\té").map(str.encode) | st.binary())
def test_any_map_is_read_or_refused(path, content):
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        assert read_map(path).walkable.any()


@given(st.lists(VALUES, max_size=4), st.integers(0, 300))
def test_records_cut_off_anywhere_resume_with_all_their_whole_lines(path, values, length):
    write_records(path, [{"value": value} for value in values])
    assert [record["value"] for _, record in read_records(path)] == values
    path.write_bytes(kept := path.read_bytes()[:length])
    assert [record["value"] for _, record in resume_records(path)] == values[: kept.count(b"\n")]


@given(st.sampled_from([*EPISODE.to_record(), "format"]), VALUES)
def test_an_episode_with_any_value_is_read_or_refused(key, value):
    record = json.loads(json.dumps({"format": 1, **EPISODE.to_record(), key: value}))
    with contextlib.suppress(InputError):
        assert memories_of(read_episode(record, "here"))


@given(st.lists(st.sampled_from(["1", "2", "4", "5", "-", ": ", "rest", "go to kitchen", "\n"])))
def test_any_cutting_of_an_episode_covers_it_or_falls_back(pieces):
    cut = cut_by_llm(EPISODE, lambda prompt: "".join(pieces), retries=0)
    assert len(cut.steps) == 4 and cut.steps[-1].done and all(step.subgoal for step in cut.steps)


@pytest.fixture(scope="module")
def pointed():
    arguments = {"n_agents": 1, "subgoals": "positions", "fallback": "none", "retries": 0}
    return hierwrap.batched_env("HierNavigation-v0", planner=str, **arguments)


@pytest.mark.filterwarnings("ignore:The planner")
@given(st.text("0123456789.,-+() xy=e\n") | st.tuples(*[st.floats(-1, 1)] * 2).map(str))
def test_any_position_that_is_accepted_lies_within_a_stride(pointed, reply):
    pointed.hierarchy.planner.llm = lambda prompt: reply
    assert pointed.reset(seed=0)[0]["subgoal"].norm() < 1.1
