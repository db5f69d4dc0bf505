"""Draws maps side by side: low ground pale, plateaus brown, ramps yellow, cliffs dark."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import hierwrap


def picture(name):
    """Return the first frame of an episode with waypoints, on a map file or a generator's seed."""
    where = {"map_seed": int(name), "map_count": 1} if name.isdigit() else {"map": name}
    env = hierwrap.batched_env("HierTerrain-v0", planner="rule", waypoints=True, **where)
    env.reset(seed=0)
    return np.pad(env.render(), [(0, 0), (4, 4), (0, 0)], constant_values=255)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="*", default=["0", "1", "2"], help="paths, or seeds")
    parser.add_argument("--out", type=Path, default=Path("terrain.png"))
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, args.out.name) if args.quick else args.out
        Image.fromarray(np.hstack([*map(picture, args.maps)])).quantize(48).save(out, optimize=True)
        print(out)
