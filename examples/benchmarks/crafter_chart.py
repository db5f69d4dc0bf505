"""Draws Crafter's 22 achievement rates on a log axis, for several labelled groups of runs.

    python examples/benchmarks/crafter_chart.py --group "Flat PPO" runs/flat \\
        --group Hierarchy runs/crafter-0 runs/crafter-1 --out crafter.png

A group's bars are the means over its runs. Its score is the mean of its runs' scores.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from hierwrap.envs.crafter.flat import CrafterEnv
from hierwrap.envs.crafter.scores import achievements, crafter_score

Rates = dict[str, float]
"""For each achievement, the share of a run's episodes that unlocked it."""

KEYS = {"training": "train_metrics", "test": "metrics"}


def read_rates(folders: list[str], episodes: str) -> list[Rates]:
    """Return the rates of each run in or below some folders, on its training or test episodes."""
    runs = []
    for folder in folders:
        paths = sorted(Path(folder).rglob("result.json"))
        if not paths:
            raise SystemExit(f"There is no finished run in {folder}.")
        for path in paths:
            rates = json.loads(path.read_bytes()).get(KEYS[episodes], {})
            if "collect_diamond" not in rates:
                raise SystemExit(f"{path} has no Crafter achievements for {episodes} episodes.")
            runs.append(rates)
    return runs


def mean_score(runs: list[Rates]) -> float:
    """Return the mean of the runs' Crafter scores."""
    return float(np.mean([crafter_score(rates) for rates in runs]))


def draw_chart(groups: dict[str, list[Rates]], episodes: str) -> Figure:
    """Return a chart with a bar for each group at each achievement."""
    names = sorted(next(iter(groups.values()))[0])
    places = np.arange(len(names))
    width = 0.8 / len(groups)
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.set_ylim(0.01, 100)
    axes.set_yscale("log")
    for index, (label, runs) in enumerate(groups.items()):
        percents = [100 * np.mean([rates[name] for rates in runs]) for name in names]
        shift = (index - (len(groups) - 1) / 2) * width
        axes.bar(places + shift, percents, width, label=f"{label} (score {mean_score(runs):.1f})")

    titles = [name.replace("_", " ") for name in names]
    axes.set_xticks(places, titles, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.6, len(names) - 0.4)
    axes.set_ylabel(f"% of {episodes} episodes")
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.grid(axis="y", alpha=0.3)
    axes.set_axisbelow(True)
    legend = figure.legend(loc="outside upper center", ncols=min(len(groups), 3), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a label may hold dollar signs
    return figure


def rates_of_a_random_episode() -> Rates:
    """Return the achievements of one episode of random actions."""
    env = CrafterEnv()
    env.action_space.seed(0)
    obs, info = env.reset(seed=0)
    is_over = False
    while not is_over:
        obs, _, terminated, truncated, info = env.step(env.action_space.sample())
        is_over = terminated or truncated
    return achievements(obs, info)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--group",
        action="append",
        nargs="+",
        default=[],
        metavar=("LABEL", "FOLDER"),
        help="a label, and the folders that hold its runs",
    )
    parser.add_argument("--episodes", choices=list(KEYS), default="training")
    parser.add_argument("--out", type=Path, default=Path("crafter.png"))
    parser.add_argument("--quick", action="store_true", help="chart one episode of random actions")
    args = parser.parse_args()

    groups = {}
    for label, *folders in args.group:
        if not folders or label in groups:
            parser.error("Give each --group a label of its own, and at least one folder.")
        groups[label] = read_rates(folders, args.episodes)
    if args.quick:
        groups["Random"] = [rates_of_a_random_episode()]
    if not groups:
        parser.error("Give at least one --group, or --quick.")

    for label, runs in groups.items():
        print(f"{label}: score {mean_score(runs):.1f}, runs: {len(runs)}")
    draw_chart(groups, args.episodes).savefig(args.out, dpi=150)
    print(args.out)


if __name__ == "__main__":
    main()
