import multiprocessing
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import pytest

from hierwrap.policies.llm import caching
from hierwrap.policies.llm.disk_cache import DiskCache
from hierwrap.policies.llm.local import LocalLLM


def shout(questions):
    return [prompt.upper() for prompt, _ in questions]


def fill(cache, start):
    return [
        cache.answer(["m"], [(f"é\ud800{n}", ())], shout)[0][0] for n in range(start, start + 30)
    ]


def test_processes_share_one_new_cache(tmp_path):
    cache = DiskCache(tmp_path / "a folder" / "plans.sqlite")
    with ProcessPoolExecutor(3, multiprocessing.get_context("fork")) as pool:
        replies = list(pool.map(fill, [cache] * 3, [0, 10, 20]))
    assert replies[2][0] == "É\ud80020"
    assert cache.answer(["m"], [(f"é\ud800{n}", ()) for n in range(50)], None)[1] == 50


def test_the_key_holds_model_adapter_prompt_options_and_settings(
    model, adapter, tmp_path, monkeypatch
):
    monkeypatch.setenv("HIERWRAP_PLAN_CACHE", str(tmp_path / "plans"))

    def hits(prompt="up", options=("north", "south"), **arguments):
        caching._memory.cache_clear()
        llm = LocalLLM(model, **arguments)
        llm.choose([prompt], [options])
        return llm.cache_hits

    variants = [
        {},
        {"adapter": adapter},
        {"prompt": "down"},
        {"options": ["north"]},
        {"max_tokens": 9},
    ]
    assert [hits(**variant) for variant in variants] == [0] * 5
    assert [hits(**variant) for variant in variants] == [1] * 5
    assert hits(temperature=1.0) == 0


@pytest.mark.parametrize("damage", ["'\"cut'", "NULL", "'[1]'", "7", "CAST(x'22ff22' AS TEXT)"])
def test_a_damaged_row_is_a_miss_and_is_repaired(damage, tmp_path):
    cache = DiskCache(tmp_path / "plans")
    question = [("a", ())]
    cache.answer(["m"], question, shout)
    with closing(sqlite3.connect(cache.path)) as database, database:
        database.execute(f"UPDATE replies SET reply = {damage}")
    assert cache.answer(["m"], question, shout) == (["A"], 0)
    assert cache.answer(["m"], question, shout) == (["A"], 1)


@pytest.mark.parametrize("kind", ["text", "database"])
def test_another_file_is_refused_and_left_alone(kind, tmp_path):
    path = tmp_path / "notes"
    if kind == "text":
        path.write_text("These are my notes. " * 20)
    else:
        with closing(sqlite3.connect(path)) as database:
            database.execute("CREATE TABLE notes (text)")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="cannot be used"):
        DiskCache(path).answer(["m"], [("a", ())], shout)
    assert path.read_bytes() == before
