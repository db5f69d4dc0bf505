"""The peak memory of a process in which a local model plans. Linux only.

python examples/benchmarks/planner_memory.py "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct?dtype=bfloat16"
"""

import resource
import sys

from timing import QUICK, seconds

import hierwrap

if __name__ == "__main__":
    spec = "hf:google/flan-t5-small?dtype=bfloat16" if QUICK else sys.argv[1]
    env = hierwrap.batched_env("HierNavigation-v0", planner=spec)
    spent = seconds(lambda: env.reset(seed=0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{env.hierarchy.report()['calls']} plans in {spent:.0f} s, with loading: {peak:.2f} GB")
