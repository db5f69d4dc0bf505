"""What a model leaves in the process: one copy of its weights, and no change to global state."""

import contextlib
import os
import random
import shutil
import weakref

import numpy as np
import pytest
import torch
import transformers
from accelerate.state import PartialState
from huggingface_hub import utils as hub

from hierwrap.core.questions import Question
from hierwrap.policies.llm import backbone
from hierwrap.policies.llm.finetune import Settings, finetune
from hierwrap.policies.llm.local import LocalLLM
from hierwrap.policies.planners.learner import Distillation
from hierwrap.policies.training import run_stages
from hierwrap.runs.config import read_config
from hierwrap.runs.planners.distillation import distillation_stages
from hierwrap.runs.planners.teaching import teach
from hierwrap.runs.progress import silent
from tests.policies.llm.tiny import tiny_model


@pytest.fixture
def fresh(tmp_path):
    """A model that this process has not loaded."""
    return str(shutil.copytree(tiny_model("causal"), tmp_path / "model"))


@pytest.fixture
def loads(monkeypatch):
    """For each load, its dtype and the number of earlier copies that were still in memory."""
    load_model = backbone.load_model
    copies = []
    seen = []

    def noting(source, dtype):
        seen.append((dtype, sum(copy() is not None for copy in copies)))
        model, tokenizer = load_model(source, dtype)
        copies.append(weakref.ref(model))
        return model, tokenizer

    monkeypatch.setattr(backbone, "load_model", noting)
    return seen


def distil_one_answer(llm, out, dtype):
    question = Question("up", ("n", "s"))
    config = read_config("navigation").updated({"tuning": {"dtype": dtype, "epochs": 0.1}})
    llm.choose([question.prompt], [question.options])
    distillation = Distillation(llm, {question: "n"}, {question: 1.0})
    run_stages(distillation_stages(lambda: distillation, out, config, silent))


def test_an_unused_copy_is_freed_before_another_dtype_loads(fresh, loads, tmp_path):
    finetune(fresh, [("up", "n")], tmp_path / "out", Settings(epochs=1, dtype="bfloat16"))
    LocalLLM(adapter=tmp_path / "out", max_tokens=1)("up")
    assert loads == [("bfloat16", 0), ("float32", 0)]


def test_two_dtypes_in_use_are_not_loaded_again_and_again(fresh, loads):
    llms = [LocalLLM(fresh, dtype=dtype, max_tokens=1) for dtype in ("float32", "bfloat16")]
    for prompt in "abc":
        for llm in llms:
            llm(prompt)
    assert len(loads) == 2


@pytest.mark.filterwarnings("ignore:The model makes only")
@pytest.mark.parametrize(("plays", "trains"), [("bfloat16", "float32"), ("float32", "bfloat16")])
def test_advice_distillation_and_exam_share_one_half_size_copy(
    fresh, loads, tmp_path, plays, trains
):
    distil_one_answer(LocalLLM(fresh, dtype=plays).trained_in(trains), tmp_path / "out", trains)
    assert loads == [("bfloat16", 0)]


@pytest.mark.filterwarnings("ignore:The model makes only")
def test_distillation_frees_the_planners_copy(fresh, loads, tmp_path):
    distil_one_answer(LocalLLM(fresh), tmp_path / "out", "bfloat16")
    assert loads == [("float32", 0), ("bfloat16", 0)]


def test_teaching_loads_one_copy_and_restores_the_threads(fresh, loads, tmp_path):
    threads = torch.get_num_threads()
    changes = {"steps": 1, "worlds": 1, "threads": threads + 1}
    settings = Settings(epochs=1, dtype="bfloat16")
    teach(read_config("navigation").updated(changes), fresh, tmp_path / "out", settings)
    assert loads == [("bfloat16", 0)]
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(("is_native", "dtype"), [(False, "float32"), (True, "bfloat16")])
def test_fastest_counts_only_native_bfloat16(monkeypatch, is_native, dtype):
    """Torch's queries are patched, so CUDA itself is not run."""
    monkeypatch.setenv("HIERWRAP_LLM_DEVICE", "cuda")
    monkeypatch.setattr(
        torch.cuda,
        "is_bf16_supported",
        lambda including_emulation=True: is_native or including_emulation,
    )
    assert backbone.resolve_dtype("fastest") == dtype


def test_fastest_plays_in_float32_on_any_cpu(monkeypatch):
    monkeypatch.setenv("HIERWRAP_LLM_DEVICE", "cpu")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    assert backbone.inference_dtype("fastest") == "float32"


def global_state():
    return {
        "accelerate": dict(PartialState._shared_state),
        "python": random.getstate(),
        "numpy": np.random.get_state()[1].tolist(),
        "torch": torch.get_rng_state().tolist(),
        "threads": torch.get_num_threads(),
        "dtype": torch.get_default_dtype(),
        "gradients": torch.is_grad_enabled(),
        "verbosity": transformers.logging.get_verbosity(),
        "bars": (transformers.logging.is_progress_bar_enabled(), hub.are_progress_bars_disabled()),
        # Torch itself notes its compiler's cache folder when an optimiser is first made.
        "variables": {k: v for k, v in os.environ.items() if k != "TORCHINDUCTOR_CACHE_DIR"},
    }


def test_training_and_answering_change_no_global_state(fresh, tmp_path):
    with contextlib.ExitStack() as cleanup:
        if not hub.are_progress_bars_disabled():
            hub.disable_progress_bars()
            cleanup.callback(hub.enable_progress_bars)
        before = global_state()
        finetune(fresh, [("up", "n")], tmp_path / "out", Settings(epochs=1, dropout=0.1))
        LocalLLM(adapter=tmp_path / "out", temperature=1, max_tokens=2)("up")
        assert global_state() == before
