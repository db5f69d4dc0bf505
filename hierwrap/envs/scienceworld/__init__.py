"""ScienceWorld: 30 science tasks in a text world, on the real simulator."""

from hierwrap.core.errors import require

require("scienceworld", "scienceworld")

from hierwrap.envs.scienceworld.flat import ScienceWorld  # noqa: E402
from hierwrap.envs.scienceworld.hierarchical import make  # noqa: E402
from hierwrap.envs.scienceworld.jvm import SimulatorError  # noqa: E402
from hierwrap.envs.scienceworld.memory import Memory  # noqa: E402
from hierwrap.envs.scienceworld.prompts import executor_prompt, planner_prompt  # noqa: E402

__all__ = ["Memory", "ScienceWorld", "SimulatorError", "executor_prompt", "make", "planner_prompt"]
