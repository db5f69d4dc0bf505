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
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def read_waypoints(path: str | os.PathLike[str]) -> list[Point]:
    """Return a point for each row: its two numbers, or those under the headings x and y."""
    with errors_about(path):
        rows = _rows(read_text(Path(path).expanduser(), _MAX_BYTES))
        heading = next((n for n, cells in rows.items() if {"x", "y"} <= set(cells)), 0)
        columns = [rows[heading].index(name) for name in "xy"] if heading else None
        if not (points := [_point(n, cells, columns) for n, cells in rows.items() if n > heading]):
            raise InputError("It has no waypoint. Write x,y on each line.")
    return points


def _rows(text: str) -> dict[int, list[str]]:
    """Return the cells by line number, without comments and empty rows."""
    lines = {n: line for n, line in enumerate(text.lower().split("\n"), 1) if _has_cells(line)}
    last = next(reversed(lines.values()), "")
    delimiter = next((mark for mark in ";\t|," if mark in last), None)
    return {number: _cells(line, delimiter) for number, line in lines.items()}


def _has_cells(line: str) -> bool:
    """A comment has a space after its mark, unlike a spreadsheet's ``#REF!``."""
    return any(map(str.isalnum, line)) and not line.lstrip().startswith(("# ", "sep="))


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _point(number: int, cells: list[str], columns: list[int] | None) -> Point:
    texts = [cells[i] for i in columns if i < len(cells)] if columns else [*filter(None, cells)]
    values = [float(text.replace(",", ".")) for text in texts if _NUMBER.fullmatch(text)]
    if not len(values) == len(texts) == 2 or not all(map(math.isfinite, values)):
        raise InputError(
            f"Line {number} is no point: {quote(cells)}. "
            "Give it two numbers, or head their columns x and y."
        )
    return values[0], values[1]
