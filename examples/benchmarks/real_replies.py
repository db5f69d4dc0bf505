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
PROMPTS_PER_QUESTION = 1 if QUICK else 40


def outcome_of(reply, options):
    """Return the option that the reply parser finds in a reply, or else why it finds none."""
    if isinstance(reply, CutOff):
        return "cut off"
    try:
        return read_option(reply, options)
    except Rejection:
        return "rejected"


def make_prompts(facts, options, question, rng):
    """Return prompts that differ in which option is the right one, and which is blocked."""
    start = f"Available subgoals: {'; '.join(options)}.\n{question}\n"
    prompts = []
    for _ in range(PROMPTS_PER_QUESTION):
        right, blocked = rng.sample(options, 2)
        prompts.append(start + facts.format(right, blocked))
    return prompts


def main():
    rng = random.Random(0)
    for model in MODELS[:1] if QUICK else MODELS:
        llm = LocalLLM(model, temperature=0.7, max_tokens=24)
        counts = Counter()
        for (facts, options), question in itertools.product(TASKS.items(), QUESTIONS):
            for reply in llm.batch(make_prompts(facts, options, question, rng)):
                outcome = outcome_of(reply, options)
                print(f"{outcome:12} {reply!r}")
                counts["accepted" if outcome in options else outcome] += 1
        print(model, dict(counts))


if __name__ == "__main__":
    main()
