"""Draws the docs' pictures: maps with their routes, or an episode of ScienceWorld."""

import argparse
import itertools
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import hierwrap


def draw_map(name):
    """Return a map file, "flat" or a generator's seed, with the routes of one trip."""
    where = {"map_seed": int(name), "map_count": 1} if name.isdigit() else {"map": name}
    env = hierwrap.batched_env("HierTerrain-v0", planner="rule", waypoints=True, **where)
    env.reset(seed=0)
    canvas, course = env.env.backdrop(0), env.env.courses[0]
    for point, links in zip(course.points, course.links, strict=True):
        for onward in links:
            canvas.line(np.array([point, course.points[onward]]), "#1d6b3370")
    canvas.team(env.scene, 0, env.hierarchy.subgoals, radius=1)
    return np.pad(canvas.pixels(), [(0, 0), (4, 4), (0, 0)], constant_values=255)


def play_scienceworld(max_steps):
    """Return the subgoal, action and score of each step of the shipped agent, on a dev task."""
    run, steps, over = hierwrap.load("scienceworld"), [], False
    with gym.make("HierScienceWorld-v0", split="dev", max_steps=max_steps) as env:
        obs, info = env.reset(seed=0)
        while not over:
            subgoal, action = obs["subgoal"], run.executor.act(info)
            obs, _, terminated, truncated, info = env.step(action)
            steps.append((subgoal, action, info["score"]))
            over = terminated or truncated
    return steps


def draw_episode(steps):
    figure = Figure(figsize=(9, 0.8 + 0.28 * len(steps)), layout="constrained")
    axes, row = figure.subplots(), 0
    for index, (subgoal, own) in enumerate(itertools.groupby(steps, lambda step: step[0])):
        axes.text(-268, row, subgoal, va="center", weight="bold")
        for _, action, score in own:
            axes.axhspan(row - 0.5, row + 0.5, color="#f0f0f0" if index % 2 else "white", lw=0)
            axes.text(-145, row, action, va="center")
            axes.barh(row, score, 0.6, color="#0072b2")
            row += 1
    for x, heading in ((-268, "planner's subgoal"), (-145, "executor's action"), (0, "score")):
        axes.text(x, -0.9, heading, style="italic")
    axes.set(xlim=(-270, 102), ylim=(row - 0.5, -0.5), xticks=[0, 50, 100], yticks=[])
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="*", default=["0", "1", "2"], help="paths, seeds or 'flat'")
    parser.add_argument("--scienceworld", action="store_true", help="draw an episode instead")
    parser.add_argument("--out", type=Path, default=Path("picture.png"))
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, args.out.name) if args.quick else args.out
        if args.scienceworld or args.quick:
            draw_episode(play_scienceworld(1 if args.quick else 30)).savefig(out, dpi=100)
        if not args.scienceworld:
            maps = Image.fromarray(np.hstack([*map(draw_map, args.maps)]))
            maps.quantize(48).save(out, optimize=True)
        print(out)
