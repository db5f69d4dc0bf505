"""The peak memory of a process in which a local model plans. Linux only.

python examples/benchmarks/planner_memory.py "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct?dtype=bfloat16"
"""

import resource
import sys

from timing import QUICK, seconds

import hierwrap


def main():
    spec = "hf:google/flan-t5-small?dtype=bfloat16" if QUICK else sys.argv[1]
    env = hierwrap.batched_env("HierNavigation-v0", planner=spec)
    elapsed = seconds(lambda: env.reset(seed=0))
    plans = env.hierarchy.report()["calls"]
    peak_kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_gigabytes = peak_kibibytes * 1024 / 1e9
    print(f"{plans} plans in {elapsed:.0f} s, with loading: {peak_gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
