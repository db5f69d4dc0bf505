"""What an earlier release offered must still be there. Never remove a line from the sample."""

import argparse
import importlib
import inspect
import json
import pkgutil
from pathlib import Path

import pytest

import hierwrap
from hierwrap.cli.main import _COMMANDS, main
from hierwrap.registry.environments import ENVIRONMENTS

PROMISED = json.loads((Path(__file__).parent / "samples" / "public-names.json").read_text())


def parameters(thing):
    is_error = isinstance(thing, type) and issubclass(thing, Exception)
    return [] if is_error else list(inspect.signature(thing).parameters)


def flags(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"hierwrap.cli.{_COMMANDS[command][0]}").add_arguments(parser)
    return list(parser._option_string_actions)


def test_every_export_is_in_the_sample():
    assert {f"hierwrap:{name}" for name in hierwrap.__all__} <= PROMISED["names"].keys()


@pytest.mark.parametrize(("name", "promised"), PROMISED["names"].items(), ids=PROMISED["names"])
def test_a_name_keeps_its_parameters_in_their_order(name, promised):
    assert [p for p in parameters(pkgutil.resolve_name(name)) if p in promised] == promised


@pytest.mark.parametrize("env_id", PROMISED["ids"])
def test_an_id_keeps_its_arguments(env_id):
    assert set(PROMISED["ids"][env_id]) <= set(parameters(ENVIRONMENTS[env_id].function))


@pytest.mark.parametrize("command", PROMISED["commands"])
def test_a_command_keeps_its_flags(command):
    assert set(PROMISED["commands"][command]) <= set(flags(command))


def test_presets_planners_and_executors_keep_their_names(capsys):
    main(["list"])
    assert set(PROMISED["listed"]) <= set(capsys.readouterr().out.split())


def test_every_public_name_is_in_the_generated_reference():
    pages = (Path(__file__).parents[1] / "docs" / "reference" / "generated").glob("*.md")
    lines = [line for page in pages for line in page.read_text("utf-8").splitlines()]
    listed = {line.removeprefix("## ") for line in lines if line.startswith("## ")}
    if "Arguments of every wrapper" in listed:
        listed.add("assemble")
    assert {name.partition(":")[2] for name in PROMISED["names"]} <= listed
