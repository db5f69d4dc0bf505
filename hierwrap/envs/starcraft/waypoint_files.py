"""Reads a route of waypoints from a CSV file."""

import csv
import math
import os
import re
from pathlib import Path

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import errors_about, read_text
from hierwrap.envs.starcraft.maps import Point

_MAX_BYTES = 100_000
_DELIMITERS = ";\t|,"
_TOTALS = {"total", "totals", "total:", "subtotal", "grand total", "sum"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def read_waypoints(path: str | os.PathLike[str]) -> list[Point]:
    """Return a point for each row: its two numbers, or those under x and y. Totals are skipped."""
    with errors_about(path):
        text = read_text(Path(path).expanduser(), _MAX_BYTES).lower()
        lines = {n: line for n, line in enumerate(text.split("\n"), 1) if _has_cells(line)}
        first, delimiter, headings = _find_headings(lines)
        rows = {n: _cells(line, delimiter) for n, line in lines.items() if n > first}
        points = [_point(n, row, headings) for n, row in rows.items() if not _TOTALS & set(row)]
        if not points:
            raise InputError("It has no waypoint. Write x,y on each line.")
    return points


def _find_headings(lines: dict[int, str]) -> tuple[int, str | None, list[str]]:
    """Return the line of the headings, its delimiter and its cells. Without one, that line is 0."""
    for delimiter in (*_DELIMITERS, None):
        for number, line in lines.items():
            if {"x", "y"} <= set(cells := _cells(line, delimiter)):
                return number, delimiter, cells
    first = next(iter(lines.values()), "")
    return 0, next((mark for mark in _DELIMITERS if mark in first), None), []


def _has_cells(line: str) -> bool:
    """A comment has a space after its mark, unlike a spreadsheet's ``#REF!``."""
    return any(map(str.isalnum, line)) and not line.lstrip().startswith(("# ", "sep="))


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _point(number: int, cells: list[str], headings: list[str]) -> Point:
    texts = [*filter(None, cells)]
    if any(map(_NUMBER.fullmatch, cells[len(headings) :] if headings else texts[2:])):
        raise InputError(
            f"Line {number} is no point: {quote(cells)} has too many cells. If its numbers have "
            "decimal commas, split the cells by semicolons. Else give every column a heading."
        )
    if headings:
        texts = [cells[i] for i in map(headings.index, "xy") if i < len(cells)]
    values = [float(text.replace(",", ".")) for text in texts if _NUMBER.fullmatch(text)]
    if not len(values) == len(texts) == 2 or not all(map(math.isfinite, values)):
        raise InputError(
            f"Line {number} is no point: {quote(cells)}. "
            "Give it two numbers, or head their columns x and y."
        )
    return values[0], values[1]
