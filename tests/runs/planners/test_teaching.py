"""``teach``, on a tiny model."""

import json

from hierwrap.cli.main import main
from tests.policies.llm.tiny import tiny_model

LESSON = ["--set=n_agents=2", "--set=worlds=64", "--learning-rate=0.02", "--rank=8"]


def test_teaching_raises_the_agreement_with_the_rule(tmp_path):
    flags = "--model", tiny_model(), "--steps=640", "--epochs=40", "--out", str(tmp_path)
    assert main(["teach", "navigation", *LESSON, *flags]) == 0
    report = json.loads((tmp_path / "agreement.json").read_text())
    assert report["taught_agreement"] > report["zero_shot_agreement"] + 0.2
