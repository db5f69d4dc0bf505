"""A zero-shot planner on VMAS. Replies go into a plan cache in OUT, so every part resumes.

python examples/benchmarks/zero_shot.py OUT prompts    # each template's agreement, on dev seeds
python examples/benchmarks/zero_shot.py OUT order      # does the order of the options matter?
python examples/benchmarks/zero_shot.py OUT navigation passage    # the rows, on test seeds
"""

import argparse
import contextlib
import os
import random
from collections import Counter
from pathlib import Path

from l2m2_tables import DIRECT, FLAT_NAVIGATION, command
from plan_speed import Recorder

import hierwrap
from hierwrap.core.specs import make_llm
from hierwrap.policies.llm.questions import rotations
from hierwrap.registry.shipped import shipped_run
from hierwrap.runs.folder import stored_config
from hierwrap.runs.reports.formats import to_csv
from hierwrap.runs.reports.groups import find_groups
from hierwrap.runs.reports.table import results_table
from hierwrap.runs.seeds import episode_seed
from hierwrap.runs.trainer import evaluate

ONE_WORD = "Reply with one lowercase word, a compass direction that is not blocked."
TEMPLATES = {
    "navigation": {
        "bare": "{prompt}",
        "before": f"You steer a robot to its goal. {ONE_WORD} If the goal is close by, reply "
        "goal.\n{prompt}",
        "after": "{prompt} Answer with one word.",
        "strategy": "Say which direction the goal is in, as one lowercase word. If the goal is "
        'close by, say "goal".\n{prompt}',
    },
    "passage": {
        "bare": "{prompt}",
        "before": "You steer a robot through the gap in a wall, and then to its goal. "
        f"{ONE_WORD}\n{{prompt}}",
        "strategy": "If you are south of the wall, say which direction the gap is in. Otherwise, "
        "say which direction the goal is in. Use one lowercase word.\n{prompt}",
    },
}
CHOSEN = {"navigation": "strategy", "passage": "bare"}
EPISODES = {"navigation": 32, "passage": 1}
BATCH = 20


def dev_decisions(preset, count):
    """Return a sample of the distinct (prompt, options, rule's choice) of 8 dev episodes."""
    run = hierwrap.load(preset)
    env = hierwrap.batched_env(run.config.env_id, 8, planner="rule")
    env.hierarchy.planner = recorder = Recorder(env.hierarchy)
    obs, _ = env.reset(seed=episode_seed("dev", 0, size="64-bit"))
    for _ in range(60):
        obs, *_ = env.step(run.executor(obs))
    questions = [question for batch in recorder.batches for question in batch]
    decisions = list(dict(zip(questions, recorder.plans, strict=True)).items())
    return [(*question, plan) for question, plan in random.Random(0).sample(decisions, count)]


def matches(first, second):
    return f"{sum(a == b for a, b in zip(first, second, strict=True))} of {len(first)}"


def compare_prompts(spec, count):
    for preset, templates in TEMPLATES.items():
        prompts, options, ruled = zip(*dev_decisions(preset, count), strict=True)
        for name, template in templates.items():
            chosen = make_llm(spec).choose([template.format(prompt=p) for p in prompts], options)
            print(f"{preset}, {name}: agrees with the rule in {matches(chosen, ruled)}", flush=True)


def compare_orders(spec, count):
    """List the options in the prompt, as a user's own environment does, in a random order."""
    questions, ruled, rng = [], [], random.Random(0)
    for prompt, options, plan in dev_decisions("navigation", count):
        order = tuple(rng.sample(options, len(options)))
        facts = prompt.removesuffix(" Where to?")
        listed = f"{facts}\nAvailable subgoals: {'; '.join(order)}.\nName the next subgoal."
        questions.append((listed, order))
        ruled.append(plan)
    prompts, orders = zip(*(r for q in questions for r in rotations(q, 3)), strict=True)
    chosen = make_llm(spec).choose(prompts, orders)
    print(f"{spec}: by chance, any one place {sum(1 / len(o) for o in orders):.1f} times")
    for name, place in ("first", 0), ("last", -1):
        print(f"  the {name} option in {matches(chosen, [order[place] for order in orders])}")
    print(f"  agrees with the rule in {matches(chosen, [p for p in ruled for _ in range(3)])}")
    voting = make_llm(f"{spec}{'&' if '?' in spec else '?'}votes=3")
    voted = voting.choose(*zip(*questions, strict=True))
    print(f"  with votes=3, the first option in {matches(voted, [o[0] for _, o in questions])}")
    print(f"  with votes=3, agrees with the rule in {matches(voted, ruled)}", flush=True)


class Scout:
    """Collects the prompts of an evaluation, as a CPU answers a batch far faster than its parts.

    It guesses where the model has not answered yet, so its own episodes are never scored.
    """

    temperature = 0

    def __init__(self):
        self.known, self.pending = {}, {}

    def __call__(self, prompt):
        raise NotImplementedError

    def choose(self, prompts, options):
        questions = list(zip(prompts, map(tuple, options), strict=True))
        self.pending |= dict.fromkeys(q for q in questions if q not in self.known)
        if len(self.pending) >= BATCH:
            raise BufferError
        habits = Counter(self.known.values())
        return [self.known.get(q) or max(q[1], key=habits.__getitem__) for q in questions]

    def fill_cache(self, llm, config, run):
        hierwrap.register_planner("scout", self)
        while True:
            with contextlib.suppress(BufferError):
                evaluate(config.assigned(["planner=scout"]), run)
            if not (batch := list(self.pending)[:BATCH]):
                return
            self.known.update(zip(batch, llm.choose(*zip(*batch, strict=True)), strict=True))
            self.pending.clear()
            print(f"{len(self.known)} prompts answered", flush=True)


def evaluate_row(preset, spec, out):
    changes = [f"planner={spec}", f"prompt_template={TEMPLATES[preset][CHOSEN[preset]]}"]
    run, folder = shipped_run(preset), out / f"{preset}-{EPISODES[preset]}"
    if preset == "navigation":
        run, changes = out / "flat", [*changes, DIRECT]
        if not (run / "result.json").exists():
            flags = (f"--set={change}" for change in FLAT_NAVIGATION)
            command("train", preset, *flags, "--resume", "--out", run)
    config = stored_config(run).assigned([*changes, f"episodes={EPISODES[preset]}"])
    if not (folder / "result.json").exists():
        Scout().fill_cache(make_llm(spec), config, run)
        evaluate(config.assigned(["pictures=false"]), run, folder)
    print(to_csv(results_table(find_groups([folder]))), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("parts", nargs="*", default=["prompts", "order", *TEMPLATES])
    parser.add_argument("--planner", default="hf:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--quick", action="store_true", help="only check that the script runs")
    args = parser.parse_args()
    if args.quick:
        compare_prompts("hf:google/flan-t5-small", 1)
        compare_orders("hf:google/flan-t5-small", 1)
    else:
        os.environ["HIERWRAP_PLAN_CACHE"] = str(args.out / "plans.sqlite")
        for part in args.parts:
            if part == "prompts":
                compare_prompts(args.planner, 12)
            elif part == "order":
                compare_orders(args.planner, 12)
            else:
                evaluate_row(part, args.planner, args.out)
