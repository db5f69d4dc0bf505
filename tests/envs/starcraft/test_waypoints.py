"""Routes of waypoints, from CSV files and from arguments."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hierwrap
from hierwrap.core.errors import InputError
from hierwrap.envs.starcraft.waypoint_files import read_waypoints

ROUTE = [(30.5, 90.0), (80.0, 20.0)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(text):
        path = tmp_path_factory.getbasetemp() / "ma tournée.CSV"
        path.write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "30.5,90\n80,20",
        "\ufeffX, Y\r\n\r\n30.5, 90\r\n80, 20\r\n,\r\n",
        "sep=;\nx;y\n30,5;90\n80;20\n",
        'My route\n\nName,"Y",x\n"Café, north",90,30.5\nford,2e1,"80"\n',
        "# over the ramp\n30.5   90\n 80 20\n",
        "30.5\t90\t\n80\t20\t\n",
        "name,x,y\nramp,30.5,90\nford,80,20\nTotal,110.5,110\n",
        "x;y\n30,5;90\n80;20\nGrand Total;110\n",
        "30.5,90\n80,20\nTotal\n",
        "name,x,y\nramp,30.5,90\nford; then north | east,80,20\n",
        'x;y;name\n30,5;90;"a; b"\n80;20;c, d\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved, text):
    assert read_waypoints(saved(text)) == ROUTE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n", "no waypoint"),
        ("1,2\n30,5,90\n", "Line 2 is no point"),
        ("x,y\n10,5,5,25\n", "Line 2 .* decimal commas"),
        ("10,5,5,25\n", "Line 1 .* decimal commas"),
        ("x,y,name\n10,5,5,25,ford\n", "Line 2 .* decimal commas"),
        ("x,y\n#REF!,2\n1,2\n", "Line 2 is no point"),
        ("x,y\n1,nan\n", "Line 2 is no point"),
        ("x,y\n1,1e999\n", "Line 2 is no point"),
        ("1,2\n" * 30_000, "limit of 100,000 bytes"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_with_its_line(saved, text, message):
    with pytest.raises(InputError, match=f"CSV: .*{message}"):
        read_waypoints(saved(text))


@given(st.lists(st.tuples(*[st.floats(0, 512)] * 2), min_size=1), st.sampled_from(",;\t "))
def test_points_read_as_they_were_written(saved, points, mark):
    assert read_waypoints(saved("\n".join(f"{x}{mark}{y}" for x, y in points))) == points


@given(st.text('xy019.,;e-#" \t\n\r\0é'))
def test_any_text_is_read_or_refused(saved, text):
    with contextlib.suppress(InputError):
        assert np.isfinite(read_waypoints(saved(text))).all()


def test_a_team_must_pass_the_given_waypoints_in_order(saved):
    route = saved("30.5,90\n80,20")
    env = hierwrap.batched_env("HierTerrain-v0", planner="rule", map="flat", waypoints=route)
    obs = env.reset(seed=0)[0]
    targets = []
    won = False
    for _ in range(400):
        targets.append(tuple(env.env.targets[0].tolist()))
        obs, _, won, *_ = env.step(env.env.steer(obs["subgoal"]), autoreset=False)
        if won:
            break
    assert won
    assert list(dict.fromkeys(targets))[:-1] == ROUTE


@pytest.mark.parametrize(
    ("waypoints", "message"),
    [
        ([(30, 900)], "waypoint .* lies outside"),
        ([30, 90], "must be a point"),
        ([], "at least 1"),
        ([(1, 1)] * 1001, "limit is 1000"),
        (1, "true, false, points or a path"),
    ],
)
def test_bad_waypoints_are_refused(waypoints, message):
    with pytest.raises(InputError, match=message):
        hierwrap.batched_env("HierTerrain-v0", planner="rule", map="flat", waypoints=waypoints)
