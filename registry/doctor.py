"""Finds what is installed of everything that hierwrap can use, for ``hierwrap doctor``.

An *extra* is a group of optional packages, as in ``pip install ".[llm]"``. A *finding* is the
result of looking for one requirement. Its ``fix`` is the command that meets the requirement, and is
empty if nothing is missing.

What a benchmark needs comes from its registration, so a user's benchmark is checked like ours.
"""

import importlib.util

from hierwrap.envs.installation import Extra, Finding, first_line_of
from hierwrap.policies.llm.sources import read_adapter_config, shipped_adapters
from hierwrap.registry.entries import Entry
from hierwrap.registry.environments import ENVIRONMENTS

_GENERAL_EXTRAS = (
    Extra("cli", ("filelock", "tensorboard", "tomli_w", "tqdm")),
    Extra("train", ("torch", "tianshou", "safetensors", "matplotlib")),
    Extra("llm", ("torch", "transformers", "peft", "accelerate")),
    Extra("sb3", ("stable_baselines3", "sb3_contrib")),
    Extra("torchrl", ("torchrl",)),
    Extra("openai", ("openai",)),
    Extra("ray", ("ray",)),
    Extra("hub", ("huggingface_hub",)),
    Extra("trackio", ("trackio",)),
    Extra("wandb", ("wandb",)),
    Extra("trl", ("trl", "datasets")),
)


def diagnose() -> dict[str, list[Finding]]:
    """Return the findings under a heading for each purpose. Nothing is downloaded or changed."""
    sections = {"Extras": check_extras()}
    for env_id, entry in ENVIRONMENTS.items():
        findings = check_benchmark(entry)
        if findings:
            sections[f"For {env_id}"] = findings
    sections["Models of the shipped adapters (fetched at first use)"] = check_models()
    sections["Optional"] = [check_gpu()]
    return sections


def check_extras() -> list[Finding]:
    """Return one finding for each general extra, and for each extra that a registered id needs."""
    extras = list(_GENERAL_EXTRAS)
    for entry in ENVIRONMENTS.values():
        if entry.extra is not None and entry.extra not in extras:
            extras.append(entry.extra)
    return [extra.check() for extra in extras]


def check_benchmark(entry: Entry) -> list[Finding]:
    """Return the findings of an id's ``doctor`` function, or none if it has no such function."""
    if entry.doctor is None:
        return []
    try:
        doctor = entry.load(entry.doctor)
        return doctor()
    except ImportError:
        # The function lives in the benchmark's package, which may not import without the extra.
        extra = None if entry.extra is None else entry.extra.check()
        if extra is None or not extra.fix:  # no extra is missing, so the error has another cause
            raise
        detail = f"cannot be looked for without the {extra.name} extra"
        return [Finding("Its other requirements", detail, extra.fix)]


def check_models() -> list[Finding]:
    """Look in the Hugging Face cache for the base model of each shipped adapter."""
    models = set()
    for folder in shipped_adapters().values():
        config = read_adapter_config(folder)
        name = str(config["base_model_name_or_path"])
        revision = str(config.get("revision") or "main")
        models.add((name, revision))
    return [_check_model(name, revision) for name, revision in sorted(models)]


def check_gpu() -> Finding:
    """Look for a GPU that torch can use. Having none is no fault."""
    if importlib.util.find_spec("torch") is not None:
        import torch

        if torch.cuda.is_available():
            return Finding("GPU", torch.cuda.get_device_name())
    card = first_line_of("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    if card:
        fix = "pip install --force-reinstall torch"
        return Finding("GPU", f"{card}, but torch cannot use it", fix)
    return Finding("GPU", "none, so everything runs on the CPU")


def _check_model(name: str, revision: str) -> Finding:
    if importlib.util.find_spec("huggingface_hub") is None:
        return Finding(name, "cannot be looked for without the llm extra", 'pip install ".[llm]"')
    from huggingface_hub import try_to_load_from_cache

    cached_path = try_to_load_from_cache(name, "model.safetensors", revision=revision)
    if isinstance(cached_path, str):
        return Finding(name, "downloaded")
    files = '--include "*.json" --include "*.safetensors" --include "*.model"'
    return Finding(name, "not downloaded", f"hf download {name} --revision {revision} {files}")
