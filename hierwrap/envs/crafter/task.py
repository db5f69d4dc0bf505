"""The entry point of ``HierCrafter-v0``."""

from typing import Any

import hierwrap
from hierwrap.envs.crafter.flat import CrafterEnv
from hierwrap.envs.crafter.scores import achievements, crafter_score


def make(
    planner: Any = "none",
    observation: str = "symbolic",
    render_mode: str | None = None,
    **parts: Any,
) -> hierwrap.SubgoalWrapper:
    """Return Crafter, whose results have the 22 achievement rates and the Crafter score.

    Args:
        planner: What gives the subgoals, as for ``SubgoalWrapper``.
        observation: ``"symbolic"`` is a vector about the agent's own 9 × 7 view, its inventory and
            its achievements. ``"pixels"`` is the benchmark's picture, ``[64, 64, 3]``.
        render_mode: ``"rgb_array"`` draws the screen, which has no effect on the episode.
        **parts: The other arguments of ``SubgoalWrapper``.

    >>> obs, info = make(planner="none").reset(seed=0)
    >>> info["achievements"]["collect_wood"]
    0
    """
    arguments: dict[str, Any] = {"metrics": achievements, "score": crafter_score}
    arguments.update(parts)
    return hierwrap.SubgoalWrapper(CrafterEnv(observation, render_mode), planner, **arguments)
