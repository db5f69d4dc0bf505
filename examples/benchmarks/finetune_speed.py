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


def plain(name: str, pairs: list[tuple[str, str]]) -> float:
    backbone = load_backbone(name)
    model = peft.get_peft_model(backbone.model, SETTINGS.lora())
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)
    collate = transformers.DataCollatorForSeq2Seq(transformers.AutoTokenizer.from_pretrained(name))
    start, rows = time.process_time(), []
    for read, written in (backbone.tokens.pair(*pair) for pair in pairs):
        if backbone.is_causal:
            rows.append({"input_ids": read + written, "labels": [-100] * len(read) + written})
        else:
            rows.append({"input_ids": read, "labels": written})
    for batch in torch.utils.data.DataLoader(rows, SETTINGS.batch_size, collate_fn=collate):
        model(**batch, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return time.process_time() - start


def ours(name: str, pairs: list[tuple[str, str]]) -> float:
    load_backbone(name)
    with tempfile.TemporaryDirectory() as out:
        start = time.process_time()
        finetune(name, pairs, out, SETTINGS)
        return time.process_time() - start


def measure(loop, name: str, pairs: list[tuple[str, str]]) -> tuple[float, float]:
    """Return the seconds, and the process's peak memory in GB."""
    torch.set_num_threads(1)
    return loop(name, pairs), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def read_samples(data: Path, count: int) -> dict[str, list[tuple[str, str]]]:
    """Draw at random from each file of a dataset, and from both together."""
    roles = {
        role: [(row["prompt"], row["reply"]) for _, row in read_records(data / f"{role}.jsonl")]
        for role in ("planner", "executor")
    }
    roles["both"] = roles["planner"] + roles["executor"]
    return {role: random.Random(0).sample(pairs, count) for role, pairs in roles.items()}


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
        # A process for each, so that the peaks of memory are their own.
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            runs = [pool.apply(measure, (loop, args.model, pairs)) for loop in (plain, ours)]
        (slow, large), (fast, small) = runs
        print(
            f"| {role} | {slow:.1f} | {fast:.1f} | {slow / fast:.1f} | {large:.1f} | {small:.1f} |"
        )


if __name__ == "__main__":
    main()
