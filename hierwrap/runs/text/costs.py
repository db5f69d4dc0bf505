"""What each episode of a batch has cost, so that any subset of the episodes adds up.

An *exchange* is one prompt to the planner's language model, with its reply. The reply comes from a
*call* of the model or from a *cache hit*, and is *rejected* if it names no usable subgoal.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from hierwrap.core.abilities import implements
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Exchange


class CountsTokensUsed(Protocol):
    """A model, or an executor, that counts the tokens which it has read and written."""

    @property
    def tokens_used(self) -> int: ...


@dataclass
class Costs:
    """One episode's counts.

    Attributes:
        planner: The planner's ``calls``, ``cache_hits``, ``rejected`` and ``tokens``, as in the
            hierarchy's report. That has ``tokens`` only for a model on a server.
        tokens_used: The tokens of the ``"planner"`` and of the ``"executor"``, whether their models
            are local or on a server.
    """

    planner: Counter[str] = field(default_factory=Counter)
    tokens_used: Counter[str] = field(default_factory=Counter)


class CostMeter:
    """Charges what the models have spent on a step to the episodes that asked them.

    A model counts its tokens and cache hits for a whole batch. An episode gets a share of them
    in proportion to its questions in that step, and the shares add up exactly.
    """

    def __init__(self, hierarchy: Hierarchy, executor: object) -> None:
        self._hierarchy = hierarchy
        self._executor = executor
        self._before = self._read()

    def charge(self, episodes: Mapping[int, Costs], exchanges: Sequence[Exchange]) -> None:
        """Add all costs since the last call to the running episodes, which are given by world."""
        now = self._read()
        spent = {key: now[key] - self._before.get(key, 0) for key in now}
        self._before = now

        # "executor" and "planner" are each role's tokens. A world is listed once for each exchange.
        everyone = list(episodes)
        askers = [exchange.world for exchange in exchanges]
        for world, count in share_out(spent.pop("executor"), everyone).items():
            episodes[world].tokens_used["executor"] += count
        for world, count in share_out(spent.pop("planner"), askers or everyone).items():
            episodes[world].tokens_used["planner"] += count

        # Each exchange was either a call or a cache hit, and tells whether it was rejected.
        # It does not tell which of the two it was, so the calls go to the first exchanges.
        for exchange in exchanges:
            kind = "calls" if spent["calls"] > 0 else "cache_hits"
            episodes[exchange.world].planner[kind] += 1
            spent[kind] -= 1
            if exchange.rejection:
                episodes[exchange.world].planner["rejected"] += 1
                spent["rejected"] -= 1
        # What no exchange accounts for, such as the report's tokens, is shared out.
        for key, total in spent.items():
            for world, count in share_out(total, askers or everyone).items():
                episodes[world].planner[key] += count

    def _read(self) -> dict[str, int]:
        """Return the planner's running counts, and the tokens of each role."""
        report = self._hierarchy.report()
        keys = ("calls", "cache_hits", "rejected", "tokens")
        counts = {key: report[key] for key in keys if key in report}
        planner = self._hierarchy.planner
        llm = planner.llm if isinstance(planner, LLMPlanner) else None
        counts["planner"] = _tokens_used(llm)
        counts["executor"] = _tokens_used(self._executor)
        return counts


def _tokens_used(user: object) -> int:
    return user.tokens_used if implements(user, CountsTokensUsed) else 0


def share_out(total: int, worlds: Sequence[int]) -> Counter[int]:
    """Split a whole number evenly over a list of worlds, in which a world may recur.

    >>> share_out(10, [0, 2, 2])
    Counter({2: 7, 0: 3})
    """
    # Rounding the running totals, and not the shares, makes the shares add up to the total.
    bounds = total * np.arange(len(worlds) + 1) // len(worlds)
    shares: Counter[int] = Counter()
    for world, share in zip(worlds, np.diff(bounds).tolist(), strict=True):
        shares[world] += share
    return shares
