"""Map files, generated maps, and the courses that are laid out on them."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from hierwrap.core.errors import InputError
from hierwrap.envs.starcraft import Terrain, generate_map, read_map
from hierwrap.envs.starcraft.courses import MOSMAC, draw_course
from hierwrap.envs.starcraft.map_files import read_sc2map
from hierwrap.envs.starcraft.maps import cell_of, draw_terrain
from hierwrap.envs.starcraft.occupancy import OccupancyGrids
from tests.envs.starcraft.archives import archive, terrain_members

GRID = "..#.T\n..#..\nS....\n"
CLIFFS = np.array([[0, 0, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 1, 0, 0]], bool)
LEVELS = np.tile([1, 1, 1.5, 2, 2], (3, 1))
MEMBERS = terrain_members(CLIFFS, LEVELS)


def png(pixels, mode=None):
    image = Image.fromarray(pixels)
    if mode:
        image = image.convert(mode)
    data = io.BytesIO()
    image.save(data, "PNG")
    return data.getvalue()


def read(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_map(path)


@pytest.mark.parametrize(("kind", "cells"), [("complex", 10_256), ("flat", 128 * 128)])
def test_mosmacs_maps_have_all_points_walkable_and_connected(mosmac_map, kind, cells):
    terrain = read_map(mosmac_map(kind))
    assert terrain.walkable.sum() == cells
    assert ndimage.label(terrain.walkable)[1] == 1
    assert [terrain.walkable[cell_of(point)] for point in MOSMAC.points] == [True] * 14
    assert draw_course(terrain, True, np.random.default_rng(0)) is MOSMAC


def test_the_complex_maps_picture_shows_a_plateau_and_four_ramps(mosmac_map):
    terrain = read_map(mosmac_map("complex"))
    assert ndimage.label(terrain.ramps)[1] == 4
    picture = draw_terrain(terrain).pixels()[::-3, 1::3]
    parts = terrain.levels == 1, terrain.levels == 2, terrain.ramps
    colours = [np.unique(picture[part & terrain.walkable], axis=0) for part in parts]
    assert len(np.unique(np.concatenate(colours), axis=0)) == 3


def test_an_archive_gives_cliffs_and_ramps_with_row_0_in_the_south(tmp_path):
    terrain = read(tmp_path, "my map.sc2map", archive(MEMBERS))
    np.testing.assert_array_equal(terrain.cliffs, CLIFFS)
    assert np.argwhere(terrain.ramps).tolist() == [[0, 2]]
    assert terrain.start is None


def test_painted_pathing_is_refused():
    with pytest.raises(ValueError, match="painted pathing"):
        read_sc2map(archive(MEMBERS | {"PaintedPathingLayer": b"anything"}))


@given(st.data())
def test_a_damaged_archive_is_read_or_refused_but_never_crashes(data):
    damaged = bytearray(archive(MEMBERS))
    for _ in range(data.draw(st.integers(1, 3))):
        damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    length = data.draw(st.none() | st.integers(0, len(damaged)))
    try:
        terrain = read_sc2map(bytes(damaged[:length]))
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert terrain.cliffs.shape == CLIFFS.shape


@pytest.mark.parametrize(
    "text",
    [GRID, "\ufeff" + GRID, GRID.replace("\n", " \r\n\r\n"), GRID.lower(), " ".join(GRID.strip())],
)
def test_text_as_people_save_it_has_north_at_the_top(tmp_path, text):
    terrain = read(tmp_path, "a map.txt", text)
    np.testing.assert_array_equal(terrain.cliffs, CLIFFS)
    assert (terrain.start, terrain.target) == ((0.5, 0.5), (4.5, 2.5))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_png_marks_the_start_in_green_and_the_target_in_red(tmp_path, mode):
    pixels = np.where(CLIFFS[::-1, :, None], 0, [255, 255, 255]).astype(np.uint8)
    pixels[2, 0] = (34, 177, 76)
    pixels[0, 4] = (237, 28, 36)
    terrain = read(tmp_path, "map.PNG", png(pixels, mode))
    np.testing.assert_array_equal(terrain.cliffs, CLIFFS)
    assert (terrain.start, terrain.target) == ((0.5, 0.5), (4.5, 2.5))


def test_a_png_may_be_one_bit_sixteen_bit_or_transparent(tmp_path):
    dark = CLIFFS[::-1]
    ink = np.zeros((*dark.shape, 4), np.uint8)
    ink[dark, 3] = 255
    for pixels in (~dark, np.where(dark, 9_000, 60_000).astype(np.uint16), ink):
        np.testing.assert_array_equal(read(tmp_path, "map.png", png(pixels)).cliffs, CLIFFS)


WIDE = MEMBERS["t3CellFlags"][:24] + struct.pack("<2I", 9_999, 3)
BAD_FILES = [
    ("m.txt", "", "It is empty"),
    ("m.txt", "..\n\n...", "Line 3 has 3 cells, not 2"),
    ("m.txt", "..\n.x", "Line 2 has 'X'"),
    ("m.txt", "S#T", "target .2.5, 0.5. cannot be reached from the start"),
    ("m.txt", "S.S", "start is marked in 2 places"),
    ("m.txt", "##", "Every cell is blocked"),
    ("m.txt", "." * 513, "513 × 1 cells"),
    ("m.txt", "." * 3_000_000, "too long"),
    ("m.txt", b"\xff\xd8\xff", "not UTF-8"),
    ("m.png", png(np.ones((600, 4), bool)), "4 × 600 cells"),
    ("m.png", png(np.eye(99, dtype=bool))[:80], "not a whole PNG"),
    ("m.SC2Map", "<html>", "not an MPQ archive"),
    ("m.SC2Map", archive(MEMBERS)[:90], "archive is damaged"),
    ("m.SC2Map", archive({"other": b"file"}), "no readable t3CellFlags"),
    ("m.SC2Map", archive(MEMBERS | {"t3CellFlags": WIDE}), "9999 × 3 cells"),
    ("m.SC2Map", archive(MEMBERS | {"t3CellFlags": bytes(10**6)}), "more than 512 × 512"),
    ("m.SC2Map", archive(MEMBERS | {"t3CellFlags": MEMBERS["t3CellFlags"][:-1]}), "not hold 5 × 3"),
]


@pytest.mark.parametrize(("name", "content", "cause"), BAD_FILES, ids=[b[2] for b in BAD_FILES])
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(tmp_path, name, content)


def test_generated_maps_repeat_differ_and_need_detours():
    terrains = [generate_map(seed) for seed in range(8)]
    assert len({terrain.cliffs.tobytes() for terrain in terrains}) == 8
    assert terrains[0].walkable.sum() == 12_737  # published figures rest on these very maps
    rng = np.random.default_rng(0)
    in_sight = []
    for terrain in terrains:
        assert terrain.ramps.any()
        assert (terrain.levels[terrain.walkable] == 2).any()
        start, goal = np.array(draw_course(terrain, False, rng).points)
        assert np.linalg.norm(goal - start) > 70
        assert terrain.walkable[cell_of(start)]
        assert terrain.walkable[cell_of(goal)]
        grids = OccupancyGrids([terrain], 1)
        in_sight.append(grids.is_clear([0], start[None], goal[None, None]).item())
    assert sum(in_sight) <= 2


@pytest.mark.parametrize("seed", range(4))
def test_laid_out_waypoints_fork_and_each_is_in_sight_of_the_last(seed):
    terrain = generate_map(seed)
    course = draw_course(terrain, True, np.random.default_rng(seed))
    grids = OccupancyGrids([terrain], 1)
    assert len(course.links[0]) == 2
    for first in course.links[0]:
        route = np.array(course.points)[[0, *course.route(first, np.random.default_rng(0))]]
        assert tuple(route[-1]) == course.points[-1]
        assert grids.is_clear(np.zeros(len(route) - 1, int), route[:-1], route[1:, None]).all()


def test_mosmac_has_three_routes():
    rng = np.random.default_rng(0)
    assert {tuple(MOSMAC.route(1, rng)) for _ in range(50)} == {
        (1, 2, 3, 4, 5, 8, 12, 13),
        (1, 2, 7, 8, 12, 13),
        (1, 6, 9, 10, 11, 12, 13),
    }


def test_free_distances_stop_before_a_cliff_and_cut_no_corner():
    grids = OccupancyGrids([Terrain(CLIFFS, LEVELS)], 1)
    distances = grids.free_distances(np.zeros(1, int), np.array([[1.5, 0.5]]))
    np.testing.assert_allclose(distances[0], [3, 0, 2, 2**0.5, 1, 0, 0, 0], rtol=1e-6)
