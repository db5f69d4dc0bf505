"""Trains an executor on one wording of its subgoals, and plays it under others.

The task is word_tasks.py's Routing, and a rule gives the right subgoal. The executor sees only the
channel's encoding of that subgoal's text. No other wording has a noun of the first.
"""

import argparse
import statistics
import tempfile

from word_tasks import PLACES, TWO_STOPS, Deliveries, items_of

import hierwrap

KIND_OF_ITEM = dict(items_of("train"))
# Each wording has a text for each of the four places. Only the first is trained on.
WORDINGS = [
    ["go to the kitchen", "go to the garden", "go to the library", "go to the garage"],
    [
        "head for the stove",
        "head for the flower beds",
        "head for the bookshelves",
        "head for the car",
    ],
    [
        "find where meals are cooked",
        "find where plants are grown",
        "find where books are kept",
        "find where cars are parked",
    ],
    ["walk to the oven", "walk to the lawn", "walk to the reading room", "walk to the carport"],
    ["visit the chef", "visit the roses", "visit the librarian", "visit the mechanic"],
    ["reach the pantry", "reach the backyard", "reach the archive", "reach the parking spot"],
    ["get to the fridge", "get to the vegetable patch", "get to the study", "get to the driveway"],
    [
        "move to where dinner is made",
        "move to where the flowers bloom",
        "move to where novels are borrowed",
        "move to where vehicles are stored",
    ],
    ["approach the cook", "approach the hedges", "approach the books", "approach the automobile"],
    ["enter the cooking area", "enter the yard", "enter the book room", "enter the car shed"],
    ["run to the pots and pans", "run to the tulips", "run to the novels", "run to the truck"],
]
SPLITS = {"dev": range(1, 6), "test": range(6, 11)}


def rooms(planner="rule", channel="sentence", wording=0):
    text_of_place = dict(zip(PLACES, WORDINGS[wording], strict=True))

    def next_stop(obs, info):
        first, second = TWO_STOPS[KIND_OF_ITEM[info["item"]]]
        return WORDINGS[wording][first if info["last stop"] == "none" else second]

    return hierwrap.SubgoalWrapper(
        Deliveries("train", TWO_STOPS, distance=2),
        planner,
        rule=next_stop,
        reached=lambda subgoal, obs, info: text_of_place.get(info["at"]) == subgoal,
        channel=channel,
    )


def success_rates(channel, seed, steps, split):
    """Return the success in percent under the trained wording, and its mean under the others."""
    with tempfile.TemporaryDirectory() as folder:
        keys = {"executor": "independent-q", "episodes": 100, "pictures": False}
        run = hierwrap.train(rooms, folder, channel=channel, seed=seed, steps=steps, **keys)
        others = [hierwrap.evaluate(run, wording=wording) for wording in SPLITS[split]]
    other_rate = statistics.mean(result["success_rate"] for result in others)
    return 100 * run.result["success_rate"], 100 * other_rate


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that the script runs")
    parser.add_argument("--split", choices=list(SPLITS), default="test", help="which wordings")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--channels", nargs="+", default=["sentence", "hash:384"])
    args = parser.parse_args()
    steps = 64 if args.quick else args.steps
    seeds = [0] if args.quick else [0, 1, 2]
    for channel in args.channels:
        rates = [success_rates(channel, seed, steps, args.split) for seed in seeds]
        trained, others = zip(*rates, strict=True)
        by_seed = ", ".join(f"{rate:.1f}" for rate in others)
        print(
            f"{channel}: {statistics.mean(trained):.1f}% as trained, and "
            f"{statistics.mean(others):.1f}% ({by_seed}) under other wordings"
        )
