"""Time hierwrap's fine-tuning against a plain transformers + PEFT loop, on the same samples.

Both train the same adapter with the same optimiser and batch size. The plain loop makes each step
of an episode one sequence, pads a batch to its longest, and lets the model compute its own loss.
"""

import argparse
import multiprocessing
import random
import resource
import tempfile
import time
from pathlib import Path

import peft
import torch
import transformers

from hierwrap.envs.scienceworld.protocols import find_protocol
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.finetune import Settings, finetune
from hierwrap.runs.records import read_records
from hierwrap.runs.scienceworld.datasets import build_dataset

SETTINGS = Settings(epochs=1, batch_size=32)
QUICK_PAIRS = [("Goal: go to kitchen. Action:", "go to kitchen"), ("Goal: wait. Action:", "wait1")]
IGNORED_LABEL = -100  # transformers computes no loss at this label

Pairs = list[tuple[str, str]]


def time_plain_loop(name: str, pairs: Pairs) -> float:
    """Return the CPU seconds of one epoch with transformers and PEFT alone, without loading."""
    backbone = load_backbone(name)
    model = peft.get_peft_model(backbone.model, SETTINGS.lora())
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trainable, fused=True)
    collate = transformers.DataCollatorForSeq2Seq(transformers.AutoTokenizer.from_pretrained(name))

    start = time.process_time()
    rows = []
    for prompt, reply in pairs:
        prompt_ids, reply_ids = backbone.tokens.pair(prompt, reply)
        if backbone.is_causal:
            labels = [IGNORED_LABEL] * len(prompt_ids) + reply_ids
            rows.append({"input_ids": prompt_ids + reply_ids, "labels": labels})
        else:
            rows.append({"input_ids": prompt_ids, "labels": reply_ids})
    for batch in torch.utils.data.DataLoader(rows, SETTINGS.batch_size, collate_fn=collate):
        model(**batch, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return time.process_time() - start


def time_finetune(name: str, pairs: Pairs) -> float:
    """Return the CPU seconds of one epoch of `finetune`, without loading."""
    load_backbone(name)
    with tempfile.TemporaryDirectory() as out:
        start = time.process_time()
        finetune(name, pairs, out, SETTINGS)
        return time.process_time() - start


def measure(time_loop, name: str, pairs: Pairs) -> tuple[float, float]:
    """Return a loop's seconds, and the process's peak memory in GB."""
    torch.set_num_threads(1)
    seconds = time_loop(name, pairs)
    peak_kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak_kibibytes / 2**20


def read_samples(data: Path, count: int) -> dict[str, Pairs]:
    """Draw pairs at random from each file of a dataset, and from both files together."""
    pairs_by_role = {}
    for role in ("planner", "executor"):
        records = read_records(data / f"{role}.jsonl")
        pairs_by_role[role] = [(row["prompt"], row["reply"]) for _, row in records]
    pairs_by_role["both"] = pairs_by_role["planner"] + pairs_by_role["executor"]
    return {role: random.Random(0).sample(pairs, count) for role, pairs in pairs_by_role.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--data", type=Path, default=Path("data/multi2"), help="built if missing")
    parser.add_argument("--samples", type=int, default=96)
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    if not args.quick and not args.data.exists():
        build_dataset(args.data, find_protocol("multi2").tasks, variations=32)
    samples = {"two": QUICK_PAIRS} if args.quick else read_samples(args.data, args.samples)

    print("| samples | plain, s | ours, s | speed-up | plain, GB | ours, GB |")
    for role, pairs in samples.items():
        # Each loop gets a new process, so that the two peaks of memory are measured apart.
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            plain_seconds, plain_memory = pool.apply(measure, (time_plain_loop, args.model, pairs))
            our_seconds, our_memory = pool.apply(measure, (time_finetune, args.model, pairs))
        figures = [
            plain_seconds,
            our_seconds,
            plain_seconds / our_seconds,
            plain_memory,
            our_memory,
        ]
        cells = " | ".join(f"{figure:.1f}" for figure in figures)
        print(f"| {role} | {cells} |")


if __name__ == "__main__":
    main()
