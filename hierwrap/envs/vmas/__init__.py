"""Team navigation on the physics of VMAS, which is an optional extra under the GPL.

VMAS is the Vectorized Multi-Agent Simulator, and a *scenario* is one of its tasks. L2M2 (Geng et
al., 2025) is a method in which a language model gives subgoals to a team of RL agents.

- ``tasks``: the entry points of ``HierNavigation-v0`` and ``HierPassage-v0``.
- ``scenarios``: L2M2's two tasks, as VMAS scenarios.
- ``worlds``: any scenario as a batched environment on a plane, and ``obstacles`` its walls.
- ``simulator`` and ``scatter``: a separate seed, reset and pause for each world.
"""

from hierwrap.core.errors import require

require("vmas", "torch", "vmas", "PIL")

from hierwrap.envs.vmas.tasks import navigation, passage  # noqa: E402

__all__ = ["navigation", "passage"]
