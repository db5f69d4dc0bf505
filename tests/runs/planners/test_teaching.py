"""``teach``, on a tiny model."""

import json

import hierwrap
from hierwrap.cli.main import main
from hierwrap.runs.config import Config
from hierwrap.runs.planners.teaching import label_prompts
from tests.policies.llm.tiny import tiny_model
from tests.runs.planners.toys import posts

LESSON = ["--set=n_agents=2", "--set=worlds=64", "--learning-rate=0.02", "--rank=8"]


def test_teaching_raises_the_agreement_with_the_rule(tmp_path):
    flags = "--model", tiny_model(), "--steps=640", "--epochs=40", "--out", str(tmp_path)
    assert main(["teach", "navigation", *LESSON, *flags]) == 0
    report = json.loads((tmp_path / "agreement.json").read_text())
    assert report["taught_agreement"] > report["zero_shot_agreement"] + 0.2


def test_a_users_team_is_labelled_with_the_prompts_of_its_assignment():
    def rule(obs, info):
        return info["open"][0]

    hierwrap.register("RuledPosts-v0", lambda planner: posts(planner, rule=rule), team=True)
    labels = label_prompts([Config("RuledPosts-v0", "qmix", steps=40, worlds=4)], "train", 0.3)
    assert any("guard_0 was given" in question.prompt for question in labels)
    assert all(f"Open: {answer}" in q.prompt for q, said in labels.items() for answer in said)
