"""Prints the score, the steps and the first-try accuracy of agents on TextWorld Commonsense.

    python examples/benchmarks/twc_table.py OUT [ROW ...]

An episode is right at the first try if its first "put" wins it. An object has a *new last word* if
no object of the train fold ends in that word. The script resumes, and skips finished runs.
"""

import argparse
import json
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import transformers

import hierwrap
from hierwrap.envs.textworld.games import FOLDS
from hierwrap.runs.config import read_config
from hierwrap.runs.folder import stored_config
from hierwrap.runs.text.agents import env_arguments, make_player, text_task
from hierwrap.runs.text.evaluation import run_protocol

CONFIG = read_config("twc")
ROWS = ["shipped", "random-action", "random-weights"]
# A model without pretraining is often stuck, which is slow. This is enough for its first try.
BRIEF_STEPS = 10


def last_words(seeds):
    """Return the last word of each game's object, which its gold path takes."""
    words = {}
    with gym.make(CONFIG.env_id, planner="none", **CONFIG.env) as env:
        for seed in seeds:
            _, info = env.reset(seed=seed)
            taking = next(action for action in info["gold_path"] if action.startswith("take "))
            words[seed] = taking.split()[-1]
    return words


def is_right_at_first_try(episode):
    puts = [step for step in episode["steps"] if step["action"].startswith("put ")]
    return bool(puts) and puts[0]["score"] == 100


def untrained_model(folder):
    """Return the folder of a model with the preset's architecture and random weights."""
    if not folder.exists():
        name = CONFIG.executor_settings.model.partition("@")[0]
        transformers.set_seed(0)
        config = transformers.AutoConfig.from_pretrained(name)
        transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return str(folder)


def play_briefly(run, out):
    """Play a run's test episodes for a few steps each, and return the result."""
    config = stored_config(run)
    protocol = replace(text_task(config).protocols["seeds"], max_steps=BRIEF_STEPS)
    arguments = {**env_arguments(config, run), "split": "test", "env_id": config.env_id}
    player = make_player(config, run)
    return run_protocol(player, protocol, worlds=config.worlds, out=out, **arguments).to_table()


def measure(row, out, episodes):
    if row == "random-weights":
        model = untrained_model(out / "untrained-model")
        run = out / "random-weights-run"
        no_test = {"split": "dev", "episodes": 1, "dev_episodes": 1}
        hierwrap.train("twc", run, resume=True, model=model, **no_test)
        return play_briefly(run, out / row)
    executor = CONFIG.executor if row == "shipped" else row
    return hierwrap.evaluate("twc", out=out / row, executor=executor, episodes=episodes)


def main(out, rows, episodes, train_seeds):
    known = set(last_words(train_seeds).values())
    for row in rows:
        result = measure(row, out, episodes)
        played = [json.loads(line) for line in (out / row / "episodes.jsonl").open()]
        words = last_words(episode["variation"] for episode in played)
        new = [episode for episode in played if words[episode["variation"]] not in known]
        print(
            f"{row}: score {result['score']:.1f} in {result['mean_steps']:.1f} steps; first try "
            f"{statistics.mean(map(is_right_at_first_try, played)):.0%}, and "
            f"{sum(map(is_right_at_first_try, new))} of the {len(new)} with a new last word",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("rows", nargs="*", default=ROWS)
    parser.add_argument("--quick", action="store_true", help="two episodes of random actions")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = args.out or Path(scratch)
        if args.quick:
            main(out, ["random-action"], episodes=2, train_seeds=FOLDS["train"][:2])
        else:
            main(out, args.rows, episodes=0, train_seeds=FOLDS["train"])
