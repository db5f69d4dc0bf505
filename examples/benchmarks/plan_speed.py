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
WEIGHTS = ["shared"] if QUICK else ["shared", "merged", "int8"]
STEPS = 32 if QUICK else 25_600
SAMPLE_SIZE = 1 if QUICK else 100


class Recorder:
    """A planner that lets the rule decide, which the shipped adapters copy, and keeps a record.

    Attributes:
        batches: For each call, the (prompt, options) that a language model would have been asked.
        plans: The rule's plan for each of those questions, in one flat list.
    """

    def __init__(self, hierarchy):
        self.rule = hierarchy.planner
        self.translator = hierarchy.translator
        self.batches = []
        self.plans = []

    def plan(self, situations):
        questions = []
        for situation in situations:
            prompt = self.translator.prompt(situation)
            options = tuple(self.translator.choices(situation))
            questions.append((prompt, options))
        self.batches.append(questions)
        plans = self.rule.plan(situations)
        self.plans += plans
        return plans


def record_batches(preset):
    """Return the batches of questions that come up while a preset's shipped executor plays."""
    run = hierwrap.load(preset)
    env = hierwrap.batched_env(run.config.env_id, run.config.worlds, planner="rule")
    recorder = Recorder(env.hierarchy)
    env.hierarchy.planner = recorder
    obs, _ = env.reset(seed=0)
    for _ in range(STEPS // env.num_envs):
        obs, *_ = env.step(run.executor(obs))
    return recorder.batches[:1] if QUICK else recorder.batches


def time_hierwrap(adapter, weights, batches):
    """Return the plans a second of `LocalLLM.choose`, and its replies."""
    torch.set_num_threads(1)
    llm = LocalLLM(adapter=adapter, weights=weights)
    replies = []

    def answer_all():
        for batch in batches:
            prompts, options = zip(*batch, strict=True)
            replies.extend(llm.choose(prompts, options))

    llm.choose(["Loaded?"], [["yes"]])
    elapsed = seconds(answer_all)
    return len(replies) / elapsed, replies


def time_generate(adapter, prompts):
    """Return the plans a second of one call of `generate` for each prompt, and its replies."""
    torch.set_num_threads(1)
    llm = LocalLLM(adapter=adapter)
    name, _, revision = llm.model.partition("@")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    base_model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, revision=revision)
    model = peft.PeftModel.from_pretrained(base_model, llm.adapter)
    replies = []

    def generate(prompt):
        written = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=8)
        return tokenizer.decode(written[0], skip_special_tokens=True)

    def answer_all():
        for prompt in prompts:
            replies.append(generate(prompt))

    generate("Loaded?")
    elapsed = seconds(answer_all)
    return len(replies) / elapsed, replies


def agreement(first, second):
    """Return the fraction of places at which two lists of replies are equal."""
    return sum(a == b for a, b in zip(first, second, strict=True)) / len(first)


def benchmark(preset):
    adapter = f"{preset}-v1"
    batches = record_batches(preset)
    questions = [question for batch in batches for question in batch]
    print(f"{preset}: {len(questions):,} plans, {len(set(questions)):,} of them distinct")

    sample = random.Random(0).sample(range(len(questions)), SAMPLE_SIZE)
    sampled_prompts = [questions[index][0] for index in sample]
    peer_rate, peer_replies = afresh(time_generate, adapter, sampled_prompts)
    print(f"  generate: {peer_rate:.1f} a second")

    replies_by_weights = {}
    for weights in WEIGHTS:
        rate, replies = afresh(time_hierwrap, adapter, weights, batches)
        replies_by_weights[weights] = replies
        sampled_replies = [replies[index] for index in sample]
        print(
            f"  {weights}: {rate:,.0f} a second, {rate / peer_rate:.1f} times as many; "
            f"{agreement(sampled_replies, peer_replies):.0%} as generate's, "
            f"{agreement(replies, replies_by_weights['shared']):.2%} as shared's",
            flush=True,
        )


if __name__ == "__main__":
    os.environ.pop("HIERWRAP_PLAN_CACHE", None)
    torch.set_num_threads(1)
    for preset in PRESETS:
        benchmark(preset)
