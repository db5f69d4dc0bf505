"""Writes a report: one HTML page that needs no other file, and its table and figure for a paper."""

import base64
import html
import io
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from string import Template

from hierwrap.core.errors import InputError
from hierwrap.core.files import write_bytes
from hierwrap.runs.reports.choices import choices_summary, choices_table
from hierwrap.runs.reports.curves import draw_curves
from hierwrap.runs.reports.episodes import viewable_episodes
from hierwrap.runs.reports.formats import to_csv, to_html, to_latex, to_markdown
from hierwrap.runs.reports.groups import Groups, find_groups
from hierwrap.runs.reports.table import (
    RESULT_COLUMNS,
    Cell,
    Table,
    improvement_table,
    results_table,
)


def write_report(
    paths: Iterable[Path], out: Path, force: bool = False, names: Sequence[str] = ()
) -> list[Path]:
    """Report on the runs in or below some folders, and return the files written."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} is no name for a page. End it in .html; a .pdf is put beside it.")
    groups = _renamed(find_groups(paths), names)
    table, pairs, figures = results_table(groups), improvement_table(groups), _figures(groups)
    texts = {
        out: _page(groups, table, pairs, figures.get(".svg")),
        out.with_suffix(".csv"): to_csv(results_table(groups, without=())),
        out.with_suffix(".md"): to_markdown(table),
        out.with_suffix(".tex"): to_latex(table),
    }
    texts |= {out.with_suffix(".pairs.csv"): to_csv(pairs)} if pairs else {}
    files = {path: text.encode() for path, text in texts.items()}
    files |= {out.with_suffix(suffix): figure for suffix, figure in figures.items()}
    if not force and (taken := [path for path in files if path.exists()]):
        raise InputError(f"{taken[0]} exists already. Add --force to replace it, or change --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        write_bytes(path, content)
    return list(files)


def _renamed(groups: Groups, names: Sequence[str]) -> Groups:
    if names and not len(names) == len(set(names)) == len(groups):
        raise InputError(f"Give --names a different name for each of: {', '.join(groups)}.")
    return dict(zip(names or groups, groups.values(), strict=True))


def _page(groups: Groups, table: Table, pairs: Table, svg: bytes | None) -> str:
    episodes = [
        episode | {"title": f"{name}: {episode['title']}"}
        for name, runs in groups.items()
        for episode in viewable_episodes(runs[0])
    ]
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    # Without a "<", no reply can close the script element that holds it.
    data = json.dumps(episodes).replace("<", "\\u003c")
    return template.substitute(
        results=to_html(_columns(table, lambda name: name in RESULT_COLUMNS)),
        costs=to_html(_columns(table, lambda name: name not in RESULT_COLUMNS)),
        pairs=to_html(pairs or [["It needs two groups on one id, each with several seeds."]]),
        choices=_choices(groups),
        curves=_image(svg),
        episodes=data,
    )


def _columns(table: Table, is_wanted: Callable[[Cell], bool]) -> Table:
    """Return the first column, and those with some headings."""
    kept = [0, *(i for i, heading in enumerate(table[0]) if i and is_wanted(heading))]
    return [[row[i] for i in kept] for row in table]


def _choices(groups: Groups) -> str:
    """Return a section for the first run of each group, and the warnings of all its runs."""
    sections = []
    for name, runs in groups.items():
        if recorded := [c for run in runs if (c := run.result.details.get("choices"))]:
            lines = f"Decisions: {choices_summary(recorded[0])}.", *(c["warning"] for c in recorded)
            paragraphs = "".join(f"<p>{html.escape(line)}</p>" for line in lines if line)
            table = to_html(choices_table(recorded[0]))
            sections.append(f"<h3>{html.escape(name)}</h3>{paragraphs}<table>{table}</table>")
    return "".join(sections) or "<p>None of these runs recorded its choices.</p>"


def _figures(groups: Groups) -> dict[str, bytes]:
    """Return the learning curves in each format, if any group has them."""
    curves = {name: [run.curve for run in runs] for name, runs in groups.items()}
    if not (curves := {name: own for name, own in curves.items() if all(own)}):
        return {}
    figure, files = draw_curves(curves), {".svg": io.BytesIO(), ".pdf": io.BytesIO()}
    for suffix, file in files.items():
        figure.savefig(file, format=suffix[1:])
    return {suffix: file.getvalue() for suffix, file in files.items()}


def _image(svg: bytes | None) -> str:
    if svg is None:
        return "<p>None of these runs has a learning curve.</p>"
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return f'<img alt="Success rate and mean return over training steps" src="{source}">'
