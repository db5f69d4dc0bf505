"""Lets small models answer in their own words, and prints how each reply is read."""

import itertools
import random
from collections import Counter

from timing import QUICK

from hierwrap.core.llm import CutOff
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import read_option
from hierwrap.policies.llm import LocalLLM

MODELS = ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"]
TASKS = {
    "The goal is {0}. The way {1} is blocked.": ["north", "south", "east", "west"],
    "You should {0}. You cannot {1} yet.": ["pick up key", "open door", "go to goal"],
}
QUESTIONS = ["Name the next subgoal.", "What will you do? Answer in one short sentence."]


def outcome(reply, options):
    try:
        return "cut off" if isinstance(reply, CutOff) else read_option(reply, options)
    except Rejection:
        return "rejected"


if __name__ == "__main__":
    rng, count = random.Random(0), 1 if QUICK else 40
    for model in MODELS[: 1 if QUICK else None]:
        llm, counts = LocalLLM(model, temperature=0.7, max_tokens=24), Counter()
        for (facts, options), question in itertools.product(TASKS.items(), QUESTIONS):
            start = f"Available subgoals: {'; '.join(options)}.\n{question}\n"
            prompts = [start + facts.format(*rng.sample(options, 2)) for _ in range(count)]
            for reply in llm.batch(prompts):
                print(f"{(read := outcome(reply, options)):12} {reply!r}")
                counts["accepted" if read in options else read] += 1
        print(model, dict(counts))
