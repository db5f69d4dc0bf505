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


def write_run(folder, seed, success, planner):
    folder.mkdir(parents=True)
    counts = {"spec": planner, "calls": 4, "cache_hits": 9, "rejected": 0, "fallbacks": seed == 0}
    result = {"success_rate": success, "mean_return": -1.0, "episodes": 1, "planner": counts}
    exchange = {"agent": 0, "prompt": "Where to?", "reply": NASTY, "rejection": ""}
    steps = [{"subgoal": ["west"], "action": [1]}, {"subgoal": ["east"], "exchanges": [exchange]}]
    files = {
        "result.json": result,
        "metrics.jsonl": result | {"env_steps": 10},
        "episodes.jsonl": {"success": True, "transcript": steps},
    }
    for name, record in files.items():
        (folder / name).write_text(json.dumps({"format": 1, **record}) + "\n")
    (folder / "config.toml").write_text(f"seed = {seed}\nplanner = {json.dumps(planner)}\n")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    for seed, success in enumerate([0.7, 0.8, 0.9]):
        write_run(root / "runs" / "$ours_" / f"seed={seed}", seed, success, NASTY)
    write_run(root / "runs" / "flat", 0, 0.5, "none")
    assert main(["report", str(root / "runs"), "--out", str(root / "report.html")]) == 0
    return root / "report.html"


def test_seeds_are_grouped_with_students_interval(page):
    ours, flat = csv.DictReader(page.with_suffix(".csv").read_text("utf-8").splitlines())
    assert (ours["runs"], ours["seeds"], ours["success %"]) == ("$ours_", "3", "80.0")
    assert ours["success % ±"] == "24.8"
    assert (flat["runs"], flat["success %"], flat["return"]) == ("flat", "50.0", "-1.00")
    assert (ours["planner"], ours["fallbacks"]) == ("'" + NASTY, "1")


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
    clicked = tmp_path / "clicked.html"
    clicked.write_text(page.read_text("utf-8") + "<script>forward.click()</script>", "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        clicked.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>hierwrap report</title>" in dom and "step 2 of 2" in dom
    assert [*map(html.unescape, re.findall("<dd>(.*?)</dd>", dom))] == ["Where to?", NASTY, "east"]
    assert not re.search(r'(src|href)="(?!data:)', dom)
