"""The parts that every environment on a plane shares: subgoals are places to move to."""

from hierwrap.envs.spatial.own_plane import plane_options

__all__ = ["plane_options"]
