import csv
import html
import json
import os
import re
import shutil
import subprocess

import pytest
from markdown import markdown

from hierwrap.cli.main import main

NASTY = '=HYPERLINK("x") </script><img src=x onerror="document.title=1"> $a_b$ | \\input{x} 5%'


def write_run(folder, seed, success, planner, config="", **changes):
    folder.mkdir(parents=True)
    counts = {"spec": planner, "calls": 4, "cache_hits": 9, "rejected": 0, "fallbacks": seed == 0}
    result = {"success_rate": success, "mean_return": -1.0, "episodes": 1, "planner": counts}
    counts.update(changes.pop("counts", {}))
    result.update(changes)
    exchange = {"agent": 0, "prompt": "Where to?", "reply": NASTY, "rejection": ""}
    steps = [{"subgoal": ["west"], "action": [1]}, {"subgoal": ["east"], "exchanges": [exchange]}]
    files = {
        "result.json": result,
        "metrics.jsonl": result | {"env_steps": 10},
        "episodes.jsonl": {"success": True, "transcript": steps},
    }
    for name, record in files.items():
        (folder / name).write_text(json.dumps({"format": 1, **record}) + "\n")
    (folder / "config.toml").write_text(f"seed = {seed}\nplanner = {json.dumps(planner)}\n{config}")


def report(root, suffix=".csv"):
    assert main(["report", str(root), "--out", str(root / "report.html")]) == 0
    return list(csv.DictReader((root / f"report{suffix}").read_text("utf-8").splitlines()))


def in_browser(page, script, tmp_path):
    """Return the page's DOM in a window 1,300 pixels wide, after a script has run."""
    changed = tmp_path / "changed.html"
    changed.write_text(f"{page.read_text('utf-8')}<script>{script}</script>", "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update --window-size=1300,900"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    command = ["chromium", *flags.split(), profile, changed.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    for seed, success in enumerate([0.7, 0.8, 0.9]):
        write_run(root / "runs" / "$ours_" / f"seed={seed}", seed, success, NASTY)
    write_run(root / "runs" / "flat", 0, 0.5, "none")
    assert main(["report", str(root / "runs"), "--out", str(root / "report.html")]) == 0
    return root / "report.html"


def test_seeds_are_grouped_with_students_interval_and_a_bootstrap(page):
    ours, flat = csv.DictReader(page.with_suffix(".csv").read_text("utf-8").splitlines())
    assert (ours["runs"], ours["seeds"], ours["success %"]) == ("$ours_", "3", "80.0")
    assert [ours[f"success % {part}"] for part in ("±", "low", "high")] == ["24.8", "70.0", "90.0"]
    assert (flat["runs"], flat["success %"], flat["return"]) == ("flat", "50.0", "-1.00")
    assert (ours["planner"], ours["fallbacks"]) == ("'" + NASTY, "1")


def test_unfinished_runs_are_not_pooled(tmp_path):
    for seed, steps in enumerate([800, 800, 200, 800]):
        write_run(tmp_path / f"seed={seed}", seed, 1, "rule", "steps = 800", env_steps=steps)
    (tmp_path / "seed=3" / "result.json").unlink()
    with pytest.warns(UserWarning, match="did not finish") as caught:
        assert [row["seeds"] for row in report(tmp_path)] == ["2"]
    assert [re.search(r"seed=(\d)", str(one.message))[1] for one in caught] == ["2", "3"]


@pytest.mark.parametrize(
    "change", [{"inputs": "another map"}, {"counts": {"fingerprint": "another adapter"}}]
)
def test_runs_that_read_other_files_at_the_same_paths_are_not_pooled(tmp_path, change):
    for seed in range(3):
        write_run(tmp_path / f"seed={seed}", seed, 1, "lora:mine", **(change if seed else {}))
    assert [row["seeds"] for row in report(tmp_path)] == ["1", "2"]


def test_calls_do_not_depend_on_who_filled_the_cache(tmp_path):
    write_run(tmp_path / "cold", 0, 1, "a", counts={"calls": 13, "cache_hits": 0})
    write_run(tmp_path / "warm", 0, 1, "b", counts={"calls": 0, "cache_hits": 13})
    assert [row["calls"] for row in report(tmp_path)] == ["13", "13"]


def test_the_summed_return_the_iqm_and_the_planners_earlier_steps(tmp_path):
    for seed, success in enumerate([0, 0.8, 0.9, 1]):
        write_run(tmp_path / f"seed={seed}", seed, success, "a", agents=3, planner_steps=500)
    (row,) = report(tmp_path)
    assert (row["success %"], row["success % IQM"]) == ("67.5", "85.0")
    assert (row["return"], row["summed return"]) == ("-1.00", "-3.00")
    assert row["planner's earlier steps"] == "500"


def test_the_probability_of_improvement_counts_a_tie_half(tmp_path):
    for name, rates in {"a": [0.5, 0.9], "b": [0.1, 0.5]}.items():
        for seed, rate in enumerate(rates):
            write_run(tmp_path / name / f"seed={seed}", seed, rate, name)
    (row,) = report(tmp_path, ".pairs.csv")
    assert (row["runs"], row["against"], row["P(higher return)"]) == ("a", "b", "0.50")
    assert [row[f"P(higher success){end}"] for end in ("", " low", " high")] == [
        "0.88",
        "0.50",
        "1.00",
    ]


def test_many_groups_are_compared_with_the_best_so_that_pairs_grow_linearly(tmp_path):
    for group in range(12):
        for seed in range(2):
            folder = tmp_path / f"group-{group}" / f"seed={seed}"
            write_run(folder, seed, 0.5, f"planner-{group}", mean_return=float(group == 7))
    assert [row["runs"] for row in report(tmp_path, ".pairs.csv")] == ["group-7"] * 11


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_every_column_fits_a_window_of_1300_pixels(tmp_path):
    figures = {"agents": 5, "planner_steps": 10**7, "score": 50, "protocol": "multi2 (dev split)"}
    for seed in range(4):
        folder = tmp_path / ("a_long_name_" * 12) / f"seed={seed}"
        write_run(folder, seed, seed / 3, "lora:" + "/folder" * 30, **figures)
    report(tmp_path)
    script = (
        "document.title = Math.max(...[results, costs].map(t => t.getBoundingClientRect().right))"
    )
    (right,) = re.findall(
        "<title>(.*)</title>", in_browser(tmp_path / "report.html", script, tmp_path)
    )
    assert 600 < float(right) <= 1300


def test_text_stays_text_in_markdown_and_latex(page):
    rendered = markdown(page.with_suffix(".md").read_text("utf-8"), extensions=["tables"])
    assert "<img" not in rendered
    assert NASTY in map(html.unescape, re.findall("<td>(.*)</td>", rendered))
    assert (
        r"\$a\_b\$ \textbar{} \textbackslash{}input\{x\} 5\%"
        in page.with_suffix(".tex").read_text()
    )


def test_an_earlier_report_is_kept(page, capsys):
    assert main(["report", str(page.parent / "runs"), "--out", str(page)]) == 2
    assert "--force" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_viewer_steps_through_an_episode_in_a_browser(page, tmp_path):
    dom = in_browser(page, "forward.click()", tmp_path)
    assert "<title>hierwrap report</title>" in dom
    assert "step 2 of 2" in dom
    assert [*map(html.unescape, re.findall("<dd>(.*?)</dd>", dom))] == ["Where to?", NASTY, "east"]
    assert not re.search(r'(src|href)="(?!data:)', dom)
