"""Writes a report: one HTML page that needs no other file, and its table in three formats."""

import base64
import io
import json
from collections.abc import Iterable
from pathlib import Path
from string import Template

from hierwrap.core.errors import InputError
from hierwrap.core.files import write_text
from hierwrap.runs.reports.curves import draw_curves
from hierwrap.runs.reports.episodes import viewable_episodes
from hierwrap.runs.reports.groups import Finished, find_groups
from hierwrap.runs.reports.table import results_table, to_csv, to_html, to_latex, to_markdown

_TABLE_FORMATS = {".csv": to_csv, ".md": to_markdown, ".tex": to_latex}


def write_report(paths: Iterable[Path], out: Path, force: bool = False) -> list[Path]:
    """Report on the runs in or below some folders, and return the files written."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} is no name for a page. End it in .html.")
    groups = find_groups(paths)
    table = results_table(groups)
    texts = {out: _page(groups, to_html(table))}
    texts |= {out.with_suffix(suffix): write(table) for suffix, write in _TABLE_FORMATS.items()}
    if not force and (taken := [path for path in texts if path.exists()]):
        raise InputError(f"{taken[0]} exists already. Add --force to replace it, or change --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        write_text(path, text)
    return list(texts)


def _page(groups: dict[str, list[Finished]], table: str) -> str:
    episodes = [
        episode | {"title": f"{name}: {episode['title']}"}
        for name, runs in groups.items()
        for episode in viewable_episodes(runs[0])
    ]
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    # Without a "<", no reply can close the script element that holds it.
    data = json.dumps(episodes).replace("<", "\\u003c")
    return template.substitute(table=table, curves=_curves(groups), episodes=data)


def _curves(groups: dict[str, list[Finished]]) -> str:
    curves = {name: [run.curve for run in runs] for name, runs in groups.items()}
    if not (curves := {name: own for name, own in curves.items() if all(own)}):
        return "<p>None of these runs has a learning curve.</p>"
    draw_curves(curves).savefig(picture := io.BytesIO(), format="svg")
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return f'<img alt="Success rate and mean return over training steps" src="{source}">'
