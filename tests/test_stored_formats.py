"""What earlier releases stored must still open. Never rewrite a sample: add new ones."""

import shutil
from pathlib import Path

import pytest
import torch

import hierwrap
from hierwrap.cli.main import main
from hierwrap.envs.scienceworld.memory import memories_of
from hierwrap.policies.llm import LocalLLM
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.disk_cache import DiskCache
from hierwrap.policies.llm.finetune import Settings, finetune
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.sources import find_adapter
from hierwrap.policies.planners.falcon import read_falcon
from hierwrap.runs.result import stored_result
from hierwrap.runs.text.episode_files import read_episodes


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "samples" / "format-1", tmp_path / "copy")


def test_a_finished_run_loads_and_is_reported(stored):
    network = hierwrap.load(stored / "finished").executor.network
    assert network.head.bias.sum().item() == pytest.approx(-0.0069921706)
    assert main(["report", str(stored / "finished"), "--out", str(stored / "report.html")]) == 0
    assert "episode 1, lost" in (stored / "report.html").read_text("utf-8")


def test_an_interrupted_run_resumes_to_the_weights_of_the_finished_one(stored):
    assert main(["train", str(stored / "interrupted" / "config.toml"), "--resume"]) == 0
    assert stored_result(stored / "interrupted").env_steps == 16
    resumed, whole = (hierwrap.load(stored / run).executor for run in ("interrupted", "finished"))
    assert resumed.network.head.bias.tolist() == pytest.approx(
        whole.network.head.bias.tolist(), abs=1e-4
    )


def test_a_falcon_controller_opens(stored):
    shapes = [channel.shape for channel in read_falcon(stored / "controller.falcon").weights]
    assert shapes == [(8, 38), (8, 9), (8, 2)]


def test_a_plan_cache_answers(stored):
    question = "Where to?", ("east", "west")
    answered = DiskCache(stored / "plans.sqlite").answer(["model@revision", 150], [question], None)
    assert answered == (["west"], 1)


def test_a_dataset_opens(stored):
    (episode,) = read_episodes(stored / "dataset" / "episodes.jsonl")
    assert (episode.task, episode.score, len(memories_of(episode))) == (
        "lifespan-longest-lived",
        100,
        4,
    )


@torch.no_grad()
def test_an_adapter_gives_the_loss_that_it_gave_in_its_release(stored):
    backbone = load_backbone(LocalLLM(adapter=stored / "adapter").model)
    with backbone.using(backbone.load_adapter(find_adapter(stored / "adapter"))):
        loss = reply_losses(backbone, [backbone.tokens.pair("up", "north")])
    # Without the adapter the loss is 10.9477.
    assert loss.item() == pytest.approx(10.9431, abs=5e-4)


def test_an_adapters_checkpoint_resumes(stored):
    layer = "encoder.block.0.layer.0.SelfAttention.q"
    steps = []
    finetune(
        LocalLLM(adapter=stored / "adapter").model,
        [("up", "north")],
        stored / "unfinished-adapter",
        Settings(epochs=3, rank=1, modules=(layer,)),
        progress=lambda step, *_: steps.append(step),
    )
    assert steps == [3]
