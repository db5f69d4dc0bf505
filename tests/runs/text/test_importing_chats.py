"""Chats, in the spellings of published agent datasets. The texts are our own."""

import json

import pytest

from hierwrap.core.errors import InputError
from hierwrap.runs.text.foreign_records import Notes
from hierwrap.runs.text.importing import read_foreign

PLAY = ["Find a cat.", "Action: look", "A cat.", "Action: pet"]
STEPS = [("look", "A cat."), ("pet", "")]


def turns(*texts):
    return [{"from": ("human", "gpt")[i % 2], "value": text} for i, text in enumerate(texts)]


def messages(*texts):
    roles = ("user", "assistant")
    return [{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)]


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def read(tmp_path, notes):
    def read(*records):
        path = tmp_path / "chats.jsonl"
        path.write_text("\n".join(map(json.dumps, records)))
        return list(read_foreign([path], notes))

    return read


def outline(episode):
    return episode.description, [(step.action, step.observation) for step in episode.steps]


@pytest.mark.parametrize(
    "texts",
    [
        ["Instruction:\nFind a cat.", "Action:\nlook", "Instruction:\nA cat.", "Action:\npet"],
        ["Find a cat.", "THOUGHT: Hm.\nACTION: look", "Observation: A cat.", "ACTION: pet"],
        ["Find a cat.", "Think: Hm.\n\nAct: look", "OBSERVATION:\nA cat.", "Act: pet"],
        ["Find a cat.", "Action 1: look", "Observation 1: A cat.", "**Action:** pet"],
        ["Find a cat.", "<think>Hm.</think><action>look</action>", "A cat.", "Hm. Action: pet"],
        ["Find a cat.", "Action: look\nObservation: A dog?", "A cat.", "action: pet"],
    ],
)
def test_labels_and_thoughts_are_no_part_of_the_episode(read, texts):
    (episode,) = read({"conversations": turns(*texts)})
    assert outline(episode) == ("Find a cat.", STEPS)


@pytest.mark.parametrize("key", ["messages", "conversations", "Conversation"])
def test_turns_with_role_and_content_are_read(read, key):
    (episode,) = read({key: [{"role": "system", "content": "Be brief."}, *messages(*PLAY)]})
    assert outline(episode) == ("Find a cat.", STEPS)


def test_content_in_parts_is_read(read):
    (episode,) = read({"messages": messages(*([{"type": "text", "text": t}] for t in PLAY))})
    assert outline(episode) == ("Find a cat.", STEPS)


@pytest.mark.parametrize(
    ("outcome", "score"),
    [
        ({}, 100),
        ({"Reward": 0}, 0),
        ({"score": 0}, 0),
        ({"success": False}, 0),
        ({"Success": "false"}, 0),
        ({"is_success": 0}, 0),
        ({"reward": None}, 0),
        ({"meta": {"won": False}}, 0),
        ({"rewards": [0.25, 0.25]}, 50),
        ({"reward": 0.996}, 99),
        ({"reward": 1, "success": False}, 99),
        ({"reward": 0, "success": True}, 0),
        ({"reward": 7, "success": True}, 100),
        ({"score": -100}, -100),
    ],
    ids=str,
)
def test_the_stated_outcome_is_the_score(read, outcome, score):
    (episode,) = read({"conversations": turns(*PLAY), **outcome})
    assert episode.score == score


def test_one_point_is_no_success_in_a_file_that_scores_up_to_100(read):
    episodes = read(*({"conversations": turns(*PLAY), "reward": r} for r in (1, 40, 100)))
    assert [episode.score for episode in episodes] == [1, 40, 100]


def test_a_masked_example_before_the_task_is_not_played(read):
    example = turns("For example, find a dog.", "Action: bark")
    example[1]["loss"] = False
    (episode,) = read({"conversations": [*example, *turns(*PLAY)]})
    assert outline(episode) == ("Find a cat.", STEPS)


@pytest.mark.parametrize("masked", [1, 3])
def test_a_chat_with_a_masked_step_is_not_a_demonstration(read, masked):
    listed = messages("Find a cat.", "Action: look", "Observation: A cat.", "Action: pet")
    listed[masked]["weight"] = 0
    (episode,) = read({"messages": listed})
    assert (outline(episode), episode.is_demonstration) == (("Find a cat.", STEPS), False)


def test_a_turn_without_an_action_is_counted_and_does_not_become_the_task(read, notes):
    (episode,) = read({"messages": messages(PLAY[0], "Thought: Hm.", "Bad format.", *PLAY[1:])})
    assert outline(episode) == ("Find a cat.", STEPS)
    assert notes["turns of the assistant without an action, dropped"] == 1


def test_the_agents_next_turn_is_not_an_observation(read):
    task, look, _, pet = turns(*PLAY)
    (episode,) = read({"conversations": [task, look, pet]})
    assert episode.steps[0].observation == ""


def test_a_first_observation_is_parted_from_the_task(read):
    (episode,) = read({"messages": messages("Find a cat.\nObservation: A hall.", *PLAY[1:])})
    assert (episode.description, episode.start.observation) == ("Find a cat.", "A hall.")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": messages("Hello.", "Hi.")}, "no turn of the assistant has an 'Action:'"),
        ({"messages": messages(*PLAY), "score": 40}, "does not show what a success scores"),
        ({"messages": messages(*PLAY), "success": "maybe"}, "not true or false"),
        ({"messages": messages(*PLAY), "reward": 1, "Reward": 0}, "is a second 'reward'"),
        ({"messages": [{"role": "narrator", "content": "Hi."}]}, "must be 'user'"),
        (messages(*PLAY), "Put the turns of each episode under 'messages'"),
    ],
)
def test_a_chat_that_cannot_be_read_is_refused(read, record, message):
    with pytest.raises(InputError, match=f"chats.jsonl:1: .*{message}"):
        read(record)
