"""The results table, in formats in which any text stays text."""

import csv
import html
import io
import re

import numpy as np

from hierwrap.runs.reports.groups import Estimate, Finished
from hierwrap.runs.result import COUNTS

Table = list[list[str]]
"""A row of headings, and then a row for each group."""

_ESTIMATES = ("success %", "return", "score")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
_LATEX |= {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"{{{c}}}" for c in "[]*"}


def results_table(groups: dict[str, list[Finished]]) -> Table:
    """Give means over seeds, with 95% intervals. The planner's counts are those of a mean run."""
    rows = [{"runs": name, **_row(runs)} for name, runs in groups.items()]
    headings = [key for key in rows[0] if any(row[key] for row in rows)]
    return [headings, *([" ".join(row[key].split()) for key in headings] for row in rows)]


def _row(runs: list[Finished]) -> dict[str, str]:
    results, first = [run.result for run in runs], runs[0].result
    scores = [result.score for result in results if result.score is not None]
    counts = {key: np.mean([r.planner.get(key, 0) for r in results]) for key in COUNTS}
    return {
        "executor": str(runs[0].config.get("executor", "")),
        "planner": str(first.planner.get("spec", "")),
        "seeds": str(len(runs)),
        "steps": str(first.env_steps),
        "success %": Estimate.of([100 * r.success_rate for r in results]).text(1),
        "return": Estimate.of([r.mean_return for r in results]).text(2),
        "score": Estimate.of(scores).text(1) if scores else "",
        "protocol": str(first.protocol or ""),
        # Rounded up, so that a single fallback still shows.
        **{key.replace("_", " "): f"{np.ceil(mean):.0f}" for key, mean in counts.items()},
    }


def to_csv(table: Table) -> str:
    """Write CSV with a column for each margin, and in which a spreadsheet finds no formula.

    >>> to_csv([["runs", "return"], ["=1+1", "-0.5 ± 1.0"]]).splitlines()
    ['runs,return,return ±', "'=1+1,-0.5,1.0"]
    """
    formula = re.compile(r"(?!-[\d.]+$)[=+\-@]")
    columns = [part for column in zip(*table, strict=True) for part in _apart(*column)]
    cells = zip(*columns, strict=True)
    rows = ([f"'{cell}" if formula.match(cell) else cell for cell in row] for row in cells)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def _apart(heading: str, *cells: str) -> list[list[str]]:
    if heading not in _ESTIMATES:
        return [[heading, *cells]]
    means, _, margins = zip(*(cell.partition(" ± ") for cell in cells), strict=True)
    return [[heading, *means], [f"{heading} ±", *margins]]


def to_markdown(table: Table) -> str:
    special = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
    head, *body = (
        [special.sub(lambda c: f"&#{ord(c[0])};", cell) for cell in row] for row in table
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *body))


def to_latex(table: Table) -> str:
    escapes = str.maketrans(_LATEX)
    head, *body = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in table)
    opening = rf"\begin{{tabular}}{{{'l' * len(table[0])}}}"
    note = "% Means over seeds, with the half-widths of their 95% Student intervals."
    return "\n".join([note, opening, head, r"\hline", *body, r"\end{tabular}", ""])


def to_html(table: Table) -> str:
    tags = ["th"] + ["td"] * (len(table) - 1)
    rows = (
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(tags, table, strict=True)
    )
    return "".join(f"<tr>{row}</tr>" for row in rows)
