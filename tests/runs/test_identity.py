"""The results of different experiments are never resumed, reused or pooled as one."""

import csv
import itertools
import json
import shutil
import sys
from pathlib import Path

import pytest

from hierwrap.cli.main import main
from hierwrap.core.questions import Question
from hierwrap.policies.planners.controls import write_table
from hierwrap.runs.user_code import code_digests
from hierwrap.runs.user_modules import import_module

pytestmark = pytest.mark.filterwarnings("ignore:.*(Overriding environment|fallback decides)")
SAMPLES = Path(__file__).parents[1] / "samples"
SHOP = '''
import functools
import os
import time

import gymnasium as gym

import hierwrap
import shop_words

STARTED = time.time()
PRICE = 2
SHELVES = ["A", "B"]
asked = []


class Shop(gym.Env):
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)
    visits = 0

    def reset(self, *, seed=None, options=None):
        Shop.visits += 1
        return 0, {"started": STARTED, "process": os.getpid()}

    def step(self, action):
        return 0, float(action == 1), True, False, {}


@functools.cache
def value(shelf):
    return PRICE * len(shelf)


def describe(obs, info):
    """Say what is wanted."""
    asked.append(obs)
    return shop_words.order() + " please"


def unused():
    return 1


def make(planner="first", weight=1.0):
    functions = dict(progress=lambda s, o, i: value(s) + 1, rule=lambda o, i: "A")
    options = lambda obs, info: SHELVES
    return hierwrap.SubgoalWrapper(Shop(), planner, describe=describe, options=options, **functions)


entry_point = functools.partial(make, weight=0.5)
hierwrap.register("Shop-v0", entry_point)
'''
WORDS = 'ITEM = "bread"\n\n\ndef order():\n    return f"Bring {ITEM}"\n'
VERSIONS = itertools.count()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    keys = 'env_id = "Shop-v0"\nexecutor = "independent-q"\nsteps = 8\nworlds = 2\nepisodes = 2\n'
    Path("shop.toml").write_text(keys + "pictures = false\n")
    yield
    for name in ("shop", "shop_words"):
        sys.modules.pop(name, None)


def load_shop(old="", new=""):
    """Import the shop after one edit, from a folder of its own, as a new process would."""
    assert old in SHOP + WORDS
    folder = Path(f"version-{next(VERSIONS)}").resolve()
    folder.mkdir()
    for name, text in {"shop": SHOP, "shop_words": WORDS}.items():
        (folder / f"{name}.py").write_text(text.replace(old, new))
        sys.modules.pop(name, None)
    sys.path.insert(0, str(folder))
    import_module(str(folder / "shop.py"))
    return sys.modules["shop"]


def digest(shop):
    return code_digests({"entry": shop.entry_point})["entry"]


def train(*flags):
    return main(["train", "shop.toml", "--workers=1", *flags])


def seeds_by_row(*folders):
    assert main(["report", *folders, "--force"]) == 0
    return [row["seeds"] for row in csv.DictReader(Path("report.csv").read_text().splitlines())]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('" please"', '" now"'),
        ("value(s) + 1", "value(s) - 1"),
        ('o, i: "A"', 'o, i: "B"'),
        ("PRICE = 2", "PRICE = 3"),
        ("PRICE * len", "PRICE + len"),
        ('["A", "B"]', '["B", "A"]'),
        ("action == 1", "action == 0"),
        ("Discrete(2)", "Discrete(3)"),
        ('"bread"', '"soap"'),
        ("Bring", "Fetch"),
        ("weight=0.5", "weight=0.7"),
    ],
)
def test_an_edit_to_anything_that_runs_changes_the_digest(old, new):
    assert digest(load_shop()) != digest(load_shop(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("PRICE = 2", "# In coins.\n\n\nPRICE = 2  # each"),
        ("Say what is wanted.", "Return the order."),
        ("def describe(obs, info):", "def describe(\n    obs: int,\n    info: dict,\n) -> str:"),
        ("+ 1, rule=", "+ 1,\n        rule="),
        ('" please"', "(' please')"),
        ("return 1", "return 2"),
    ],
)
def test_comments_layout_and_unused_code_do_not(old, new):
    assert digest(load_shop()) == digest(load_shop(old, new))


def test_what_the_code_counts_while_it_runs_does_not():
    shop = load_shop()
    before = digest(shop)
    shop.make().reset()
    assert shop.asked
    assert digest(shop) == before


def test_code_without_a_file_is_told_apart():
    def defined(source):
        namespace = {"__name__": "notebook"}
        exec(source, namespace)
        return code_digests({"f": namespace["f"]})

    first = defined("N = 1\nf = lambda x: x + N")
    assert first == defined("N = 1  # one\n\nf = lambda x: (x + N)")
    assert first != defined("N = 2\nf = lambda x: x + N")
    assert first != defined("N = 1\nf = lambda x: x - N")


def test_a_file_that_was_edited_after_its_import_does_not_stand_for_the_running_code():
    edited = digest(load_shop('" please"', '" now"'))
    shop = load_shop()
    Path(shop.__file__).write_text(SHOP.replace('" please"', '" now"'))
    assert digest(shop) != edited


def test_a_digest_is_the_same_in_every_release():
    import_module(str(SAMPLES / "own_ids.py"))
    own_ids = next(m for m in list(sys.modules.values()) if "PicturedLine" in vars(m or sys))
    assert code_digests({"team": own_ids.lines}) == {"team": "51d47756fc1d8acb"}


def test_seeds_of_edited_code_make_another_row_and_do_not_resume(capsys):
    load_shop()
    assert train("--seeds=0-1", "--out=a") == 0
    load_shop("PRICE = 2", "PRICE = 2  # coins")
    assert train("--seeds=0-2", "--out=a", "--resume") == 0

    load_shop('" please"', '" now"')
    assert train("--seeds=0-3", "--out=a", "--resume") == 2
    assert "other code for the entry point, describe" in capsys.readouterr().err
    assert train("--out=a/seed=0", "--resume") == 2
    assert train("--seeds=3-4", "--out=a") == 0
    assert seeds_by_row("a") == ["3", "2"]


@pytest.mark.parametrize("has_identity", [True, False])
def test_a_finished_run_is_not_reused_with_another_table(has_identity, capsys):
    load_shop()
    write_table(Path("table"), {Question("?", ("A", "B")): "A"})
    assert train("--planner=table:table", "--out=a") == 0
    if not has_identity:
        Path("a/identity.json").unlink()
    assert train("--planner=table:table", "--out=a", "--resume") == 0
    write_table(Path("table"), {Question("?", ("A", "B")): "B"})
    assert train("--planner=table:table", "--out=a", "--resume") == 2
    assert "was started with planner=" in capsys.readouterr().err


def test_a_run_is_not_reused_over_another_frozen_executor():
    load_shop()
    flags = "--planner=table", "--tune-planner", "--frozen-executor=frozen", "--out=a", "--resume"
    train("--out=frozen")
    assert train(*flags) == 0
    shutil.rmtree("frozen")
    train("--out=frozen", "--seed=1")
    assert train(*flags) == 2


def test_an_evaluation_is_not_overwritten_by_another_runs(capsys):
    load_shop()
    train("--seeds=0-1", "--out=a")
    assert main(["eval", "a/seed=0", "--seed=7", "--out=b"]) == 0
    assert main(["eval", "a/seed=0", "--seed=7", "--out=b"]) == 0
    assert main(["eval", "a/seed=1", "--seed=7", "--out=b"]) == 2
    assert "other weights" in capsys.readouterr().err


def test_an_old_run_goes_on_under_its_users_short_config_and_is_pooled_with_its_like():
    sample = shutil.copytree(SAMPLES / "format-1/runs/own-line-sac", "runs")
    Path("short.toml").write_text(
        'env_id = "StoredLine-v0"\nexecutor = "sac"\nsteps = 96\nepisodes = 4\nworlds = 2\n'
        "pictures = false\n[settings.sac]\nwidth = 4\nepoch_length = 24\nbatch_size = 4\n"
    )
    flags = "--out=runs/killed", "--resume", f"--import={SAMPLES / 'own_ids.py'}"
    assert main(["train", "short.toml", *flags]) == 0
    first_seeds = {
        json.loads(Path(sample, run, "episodes.jsonl").read_text().splitlines()[0])["seed"]
        for run in ("finished", "killed")
    }
    assert len(first_seeds) == 1
    with pytest.warns(UserWarning, match="repeats"):
        assert seeds_by_row("runs") == ["1"]


def write_module(path, mark):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"print({mark!r})\n")


def test_import_loads_exactly_the_file_that_it_names(capsys):
    sys.path.insert(0, str(Path.cwd()))
    write_module("shop.py", "here")
    write_module("v2/shop.py", "second")
    write_module("v3/shop.py", "third")
    write_module("v3/json.py", "own json")
    for source in ("v2/shop.py", "v3/shop.py", "./shop.py", "v3/json.py", "v3/shop.py"):
        import_module(source)
    assert capsys.readouterr().out.splitlines() == ["second", "third", "here", "own json"]


def test_a_files_own_imports_are_its_neighbours(capsys):
    sys.path.insert(0, str(Path.cwd()))
    write_module("shop_words.py", "here")
    write_module("v2/shop_words.py", "second")
    Path("v2/shop.py").write_text("import shop_words\n")
    import_module("v2/shop.py")
    assert capsys.readouterr().out == "second\n"


@pytest.mark.parametrize("source", ["nosuchdir/json.py", "csv"])
def test_import_never_takes_a_library_for_the_users_file(source):
    write_module("csv.py", "own csv")
    assert main(["list", "--import", source]) == 2


def test_a_helper_that_is_imported_in_a_functions_body_counts_before_it_has_run(
    tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)

    def describe(obs, info):
        import lazy_helper

        return lazy_helper.TEXT

    def digest_with(text):
        (tmp_path / "lazy_helper.py").write_text(f"TEXT = {text!r}")
        digest = code_digests({"describe": describe})
        sys.modules.pop("lazy_helper", None)
        return digest

    assert digest_with("left") != digest_with("straight on")
