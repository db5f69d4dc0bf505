"""Writes a report: one HTML page that needs no other file, and its table and figure for a paper.

A *group* is the runs that differ only in their seed, and fills one row of the report. A run's
*choices* are statistics of the subgoals that its planner chose in the evaluation.
"""

import base64
import html
import io
import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template
from typing import Any

from hierwrap.core.errors import InputError
from hierwrap.core.files import write_bytes
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.records import read_records
from hierwrap.runs.reports.choices import choices_summary, choices_table
from hierwrap.runs.reports.curves import draw_curves
from hierwrap.runs.reports.formats import to_csv, to_html, to_latex, to_markdown
from hierwrap.runs.reports.groups import FinishedRun, Groups, find_groups
from hierwrap.runs.reports.metrics import metrics_table, with_metric_columns
from hierwrap.runs.reports.table import RESULT_COLUMNS, Table, improvement_table, results_table

_EPISODES_PER_GROUP = 8
_SOLVED_BESIDE_FAILURES = 2


def write_report(
    paths: Iterable[Path], out: Path, force: bool = False, names: Sequence[str] = ()
) -> list[Path]:
    """Report on the runs in or below some folders, and return the files written.

    Args:
        paths: Run folders, or folders that hold runs at any depth.
        out: The HTML page. The tables and the figure go beside it, with other suffixes.
        force: Whether to replace existing files.
        names: A name for each group of seeds. The default is the group's folder.
    """
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} is no name for a page. End it in .html; a .pdf is put beside it.")
    groups = _renamed(find_groups(paths), names)
    table = results_table(groups)
    pairs = improvement_table(groups)
    metrics = metrics_table(groups)
    paper_tables = [table, metrics] if metrics else [table]
    every_column = with_metric_columns(results_table(groups, without=()), groups)
    figures = _figures(groups)

    texts = {
        out: _page(groups, table, metrics, pairs, figures.get(".svg")),
        out.with_suffix(".csv"): to_csv(every_column),
        out.with_suffix(".md"): "\n".join(map(to_markdown, paper_tables)),
        out.with_suffix(".tex"): "\n".join(map(to_latex, paper_tables)),
    }
    if pairs:
        texts[out.with_suffix(".pairs.csv")] = to_csv(pairs)
    files = {path: text.encode() for path, text in texts.items()}
    for suffix, figure in figures.items():
        files[out.with_suffix(suffix)] = figure

    for path in files:
        if path.exists() and not force:
            raise InputError(f"{path} exists already. Add --force to replace it, or change --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        write_bytes(path, content)
    return list(files)


def _renamed(groups: Groups, names: Sequence[str]) -> Groups:
    if not names:
        return groups
    if len(names) != len(groups) or len(set(names)) != len(names):
        raise InputError(f"Give --names a different name for each of: {', '.join(groups)}.")
    return dict(zip(names, groups.values(), strict=True))


def _figures(groups: Groups) -> dict[str, bytes]:
    """Return the plot of the learning curves under ``".svg"`` and ``".pdf"``, or an empty dict."""
    curves = {}
    for name, runs in groups.items():
        if all(run.curve for run in runs):
            curves[name] = [run.curve for run in runs]
    if not curves:
        return {}
    figure = draw_curves(curves)
    contents = {}
    for file_format in ("svg", "pdf"):
        file = io.BytesIO()
        figure.savefig(file, format=file_format)
        contents[f".{file_format}"] = file.getvalue()
    return contents


def _page(groups: Groups, table: Table, metrics: Table, pairs: Table, svg: bytes | None) -> str:
    """Return the template ``page.html``, filled in. ``pairs`` compares the groups two by two."""
    results, costs = _split_results_and_costs(table)
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.substitute(
        results=to_html(results),
        metrics=_metrics_html(metrics),
        costs=to_html(costs),
        pairs=to_html(pairs or [["It needs two groups on one id, each with several seeds."]]),
        choices=_choices_html(groups),
        curves=_curves_html(svg),
        episodes=_episodes_json(groups),
    )


def _split_results_and_costs(table: Table) -> tuple[Table, Table]:
    """Split a table that is too wide for a page. Both parts keep the column of names."""
    results = [[row[0]] for row in table]
    costs = [[row[0]] for row in table]
    for column, heading in enumerate(table[0][1:], start=1):
        part = results if heading in RESULT_COLUMNS else costs
        for part_row, row in zip(part, table, strict=True):
            part_row.append(row[column])
    return results, costs


def _metrics_html(metrics: Table) -> str:
    """Return the section on the environments' own metrics, or nothing if there are none."""
    if not metrics:
        return ""
    return (
        "<h2>Metrics</h2><p>The environment's own figures, as means over episodes and then over "
        "seeds. The figures for training, like the training score, cover every episode that ended "
        "during training. A lone run has an interval over its test episodes instead of one over "
        f'seeds.</p><table id="metrics">{to_html(metrics)}</table>'
    )


def _choices_html(groups: Groups) -> str:
    """Return a section for each group: the choices of its first run, and all runs' warnings."""
    sections = []
    for name, runs in groups.items():
        recorded = [run.result.details.get("choices") for run in runs]
        all_choices = [choices for choices in recorded if choices]
        if not all_choices:
            continue
        lines = [f"Decisions: {choices_summary(all_choices[0])}."]
        lines += [choices["warning"] for choices in all_choices if choices["warning"]]
        paragraphs = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
        table = to_html(choices_table(all_choices[0]))
        sections.append(f"<h3>{html.escape(name)}</h3>{paragraphs}<table>{table}</table>")
    return "".join(sections) or "<p>None of these runs recorded its choices.</p>"


def _curves_html(svg: bytes | None) -> str:
    if svg is None:
        return "<p>None of these runs has a learning curve.</p>"
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return f'<img alt="Success rate and mean return over training steps" src="{source}">'


def _episodes_json(groups: Groups) -> str:
    """Return the first episodes of each group's first run, for the page's viewer."""
    episodes = []
    for name, runs in groups.items():
        for title, steps in _read_episodes(runs[0]):
            if steps:
                episodes.append({"title": f"{name}: {title}", "steps": steps})
    # Without a "<", no reply can close the script element that holds it.
    return json.dumps(episodes).replace("<", "\\u003c")


def _read_episodes(run: FinishedRun) -> list[tuple[str, list[dict[str, Any]]]]:
    """Return the title and the steps of a run's first episodes. Failed text episodes go first."""
    path = run.folder / EPISODES
    if not path.exists():
        return []
    records = list(itertools.islice(read_records(path), _EPISODES_PER_GROUP))
    if records and "task" in records[0][1]:
        records = _mostly_failures(path)
    episodes = []
    for number, (place, record) in enumerate(records, start=1):
        try:
            is_text_episode = "task" in record
            if is_text_episode:
                episodes.append(_text_episode(record))
            else:
                episodes.append(_numeric_episode(record, number))
        except (KeyError, TypeError) as error:
            raise InputError(f"{place}: this is no episode ({error!r}). Evaluate again.") from None
    return episodes


def _mostly_failures(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """Return the first failed episodes and then the first solved ones, with their places."""

    def first(solved: bool) -> list[tuple[str, dict[str, Any]]]:
        matching = (pair for pair in read_records(path) if (pair[1].get("score") == 100) == solved)
        return list(itertools.islice(matching, _EPISODES_PER_GROUP))

    solved = first(solved=True)
    room_for_failures = _EPISODES_PER_GROUP - min(len(solved), _SOLVED_BESIDE_FAILURES)
    failed = first(solved=False)[:room_for_failures]
    return (failed + solved)[:_EPISODES_PER_GROUP]


def _numeric_episode(record: dict[str, Any], number: int) -> tuple[str, list[dict[str, Any]]]:
    """Return a numeric episode's title and its steps. The list is empty if none were stored."""
    if record["success"] is None:
        outcome = f"return {record['return']:.2f}"
    else:
        outcome = "won" if record["success"] else "lost"
    return f"episode {number}, {outcome}", record.get("transcript", [])


def _text_episode(record: dict[str, Any]) -> tuple[str, list[dict[str, Any]]]:
    """Return a text episode's title, and its steps in the form that the viewer reads.

    An *exchange* is one prompt to the planner with its reply. Scores run to 100, so a step's reward
    is the change in score over 100.
    """
    exchanges = record.get("exchanges", [])
    executor_prompts = dict(enumerate(record.get("executor_prompts", [])))
    steps = []
    previous = record["start"]
    for index, step in enumerate(record["steps"]):
        steps.append(
            {
                "subgoal": step["subgoal"],
                "executor_prompt": executor_prompts.get(index, ""),
                "action": step["action"],
                "observation": step["observation"],
                "env_reward": (step["score"] - previous["score"]) / 100,
                "exchanges": [exchange for exchange in exchanges if exchange["step"] == index],
            }
        )
        previous = step
    return f"{record['task']} {record['variation']}, score {record['score']}", steps
