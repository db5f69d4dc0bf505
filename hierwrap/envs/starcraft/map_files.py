"""Reads a map from a ``.SC2Map``, a PNG or a text grid."""

import io
import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import decode_text, errors_about
from hierwrap.envs.starcraft.maps import MAX_SIDE, Point, Terrain, check_size
from hierwrap.envs.starcraft.sc2map import read_sc2map

_MAX_BYTES = 100_000_000
_MAX_TEXT_BYTES = 8 * MAX_SIDE**2
_SYMBOLS = "#.ST"


def read_map(path: str | os.PathLike[str]) -> Terrain:
    """Return the terrain in a file. Pictures and text have north at the top.

    In a PNG, dark pixels are blocked, green marks the start and red the target. In text, ``#`` is
    blocked, ``.`` is open, ``S`` is the start and ``T`` the target.
    """
    file = Path(path).expanduser()
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on overlong names)
        raise InputError(
            f"There is no map file {str(path)[:300]!r}. "
            "Give the path of a .SC2Map, a PNG or a text grid, or 'flat' or 'generated'."
        )
    if file.stat().st_size > _MAX_BYTES:
        raise InputError(f"{file} is larger than {_MAX_BYTES // 10**6} MB. Choose a smaller map.")
    data, suffix = file.read_bytes(), file.suffix.lower()
    with errors_about(file):
        if suffix == ".sc2map" or data.startswith(b"MPQ"):
            return read_sc2map(data)
        is_picture = suffix == ".png" or data.startswith(b"\x89PNG")
        return _read_png(data) if is_picture else _read_text(data)


def _read_png(data: bytes) -> Terrain:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(io.BytesIO(data), formats=["PNG"])
        check_size(*image.size)
        if image.mode.startswith("I"):  # Pillow would clip 16-bit greys, not scale them
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        paper = Image.new("RGBA", image.size, "white")
        pixels = np.asarray(Image.alpha_composite(paper, image.convert("RGBA")))[::-1, :, :3]
    except Image.DecompressionBombError:
        raise InputError(f"The picture is far larger than {MAX_SIDE} a side. Scale it.") from None
    except (OSError, SyntaxError):
        raise InputError("It is not a whole PNG picture. Save it again as a PNG.") from None
    red, green, blue = np.moveaxis(pixels.astype(int), -1, 0)
    start, target = green - np.maximum(red, blue) > 80, red - np.maximum(green, blue) > 80
    return _marked((pixels.mean(axis=-1) < 128) & ~start & ~target, start, target)


def _read_text(data: bytes) -> Terrain:
    if len(data) > _MAX_TEXT_BYTES:
        raise InputError(f"It is too long for a grid of {MAX_SIDE} × {MAX_SIDE} cells. Crop it.")
    lines = decode_text(data).splitlines()
    rows = {n: row for n, line in enumerate(lines, 1) if (row := "".join(line.upper().split()))}
    if not rows:
        raise InputError("It is empty. Write a row of '#' and '.' on each line.")
    width = len(next(iter(rows.values())))
    for number, row in rows.items():
        if strange := row.strip(_SYMBOLS)[:1]:
            raise InputError(f"Line {number} has {quote(strange)}. Use only '#', '.', 'S' and 'T'.")
        if len(row) != width:
            raise InputError(f"Line {number} has {len(row)} cells, not {width}. Even out the rows.")
    check_size(width, len(rows))
    cells = np.array([list(row) for row in reversed(rows.values())])
    return _marked(cells == "#", cells == "S", cells == "T")


def _marked(blocked: np.ndarray, start: np.ndarray, target: np.ndarray) -> Terrain:
    levels = np.ones(blocked.shape)
    return Terrain(blocked, levels, _centre("start", start), _centre("target", target))


def _centre(name: str, mark: np.ndarray) -> Point | None:
    """Return the middle of a mark, which may be a dab of several cells."""
    if (places := ndimage.label(mark, np.ones((3, 3)))[1]) > 1:
        raise InputError(f"The {name} is marked in {places} places. Keep one.")
    if not places:
        return None
    y, x = np.argwhere(mark).mean(axis=0) + 0.5
    return float(x), float(y)
