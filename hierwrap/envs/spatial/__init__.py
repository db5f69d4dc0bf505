"""What all environments on a 2-D plane share. Their subgoals are places to move to.

- ``survey``: the scene of a plane, and what one agent can tell about its surroundings.
- ``translators`` and ``rules``: the prompts of a language model, and the rule-based planner.
- ``targets``: the point that a subgoal stands for, its observation and its reward.
- ``assembly``: those parts as a wrapper's keyword arguments.
- ``worlds``, ``canvas`` and ``pictures``: the base class of the batched environments, and drawing.
- ``simulated``: the planner's task without physics.
"""

from hierwrap.envs.spatial.assembly import plane_options

__all__ = ["plane_options"]
