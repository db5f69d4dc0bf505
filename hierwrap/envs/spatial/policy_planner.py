"""A planner that reads numbers instead of a prompt."""

from collections.abc import Callable

import numpy as np

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.envs.spatial.survey import Survey


class PolicyPlanner:
    """Makes a planner of a policy that was trained on ``planner_env``, with a row for each agent.

    Args:
        policy: Takes features ``[n, f]`` and the mask of available subgoals ``[n, k]``, and returns
            n indices. An unavailable choice counts as no answer, and goes to the fallback.
        source: Who decides, for ``subgoal_source``.

    >>> import hierwrap
    >>> first_available = PolicyPlanner(lambda features, mask: mask.argmax(axis=1))
    >>> hierwrap.parallel_env("HierPassage-v0", planner=first_available).reset()[1]["agent_0"][
    ...     "subgoal_source"
    ... ]
    'policy'
    """

    def __init__(
        self, policy: Callable[[np.ndarray, np.ndarray], Array], source: str = "policy"
    ) -> None:
        self.policy, self.source = policy, source

    def plan(self, situations: Situations) -> list[Plan]:
        seen = Survey(situations.scene, situations.worlds, situations.agents)
        chosen = to_numpy(self.policy(planner_features(seen), seen.available))
        return [
            seen.names[i] if row[i] else None for i, row in zip(chosen, seen.available, strict=True)
        ]


def planner_features(seen: Survey) -> np.ndarray:
    """Return ``[n, f]``, in [0, 1]: what is available, the region, bearings, and distances."""
    parts = (
        seen.available,
        np.eye(len(seen.scene.regions))[seen.regions],
        np.eye(8)[seen.bearings].reshape(len(seen.bearings), -1),
        seen.distances / (seen.distances + 4 * seen.scene.stride),
    )
    return np.concatenate(parts, axis=1, dtype=np.float32)
