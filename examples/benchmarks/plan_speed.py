"""Plans a second from a cold cache, against one call of transformers' `generate` for each.

The prompts are those that a preset's shipped executor meets, in the batches in which it meets
them. Both sides have their model loaded beforehand. `generate` is timed on a random sample.
"""

import os
import random

import peft
import torch
import transformers
from timing import QUICK, afresh, seconds

import hierwrap
from hierwrap.policies.llm import LocalLLM

PRESETS = ["navigation"] if QUICK else ["navigation", "passage", "terrain"]
STEPS, SAMPLE = (32, 1) if QUICK else (25_600, 100)


class Recorder:
    """Lets the rule plan, which the shipped adapters copy, and keeps each batch of questions."""

    def __init__(self, hierarchy):
        self.rule, self.translator, self.batches = hierarchy.planner, hierarchy.translator, []
        self.plans = []

    def plan(self, situations):
        ask = self.translator
        self.batches.append([(ask.prompt(s), tuple(ask.choices(s))) for s in situations])
        self.plans += (plans := self.rule.plan(situations))
        return plans


def record(preset):
    run = hierwrap.load(preset)
    env = hierwrap.batched_env(run.config.env_id, run.config.worlds, planner="rule")
    env.hierarchy.planner = recorder = Recorder(env.hierarchy)
    obs, _ = env.reset(seed=0)
    for _ in range(STEPS // env.num_envs):
        obs, *_ = env.step(run.executor(obs))
    return recorder.batches[: 1 if QUICK else None]


def ours(adapter, weights, batches):
    torch.set_num_threads(1)
    llm, replies = LocalLLM(adapter=adapter, weights=weights), []
    llm.choose(["Loaded?"], [["yes"]])
    spent = seconds(lambda: [replies.extend(llm.choose(*zip(*b, strict=True))) for b in batches])
    return len(replies) / spent, replies


def one_at_a_time(adapter, prompts):
    torch.set_num_threads(1)
    llm, replies = LocalLLM(adapter=adapter), []
    name, _, revision = llm.model.partition("@")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    bare = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, revision=revision)
    model = peft.PeftModel.from_pretrained(bare, llm.adapter)

    def generate(prompt):
        written = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=8)
        return tokenizer.decode(written[0], skip_special_tokens=True)

    generate("Loaded?")
    return len(prompts) / seconds(lambda: replies.extend(map(generate, prompts))), replies


def share_equal(first, second):
    return sum(a == b for a, b in zip(first, second, strict=True)) / len(first)


def race(preset):
    adapter, batches = f"{preset}-v1", record(preset)
    questions = [question for batch in batches for question in batch]
    sample = random.Random(0).sample(range(len(questions)), SAMPLE)
    peer, written = afresh(one_at_a_time, adapter, [questions[i][0] for i in sample])
    print(f"{preset}: {len(questions):,} plans, {len(set(questions)):,} of them distinct")
    print(f"  generate: {peer:.1f} a second")
    plain = None
    for weights in ["shared"] if QUICK else ["shared", "merged", "int8"]:
        rate, replies = afresh(ours, adapter, weights, batches)
        plain = plain or replies
        print(
            f"  {weights}: {rate:,.0f} a second, {rate / peer:.1f} times as many; "
            f"{share_equal([replies[i] for i in sample], written):.0%} as generate's, "
            f"{share_equal(replies, plain):.2%} as shared's",
            flush=True,
        )


if __name__ == "__main__":
    os.environ.pop("HIERWRAP_PLAN_CACHE", None)
    torch.set_num_threads(1)
    for preset in PRESETS:
        race(preset)
