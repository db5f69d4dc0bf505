"""Planners that are not language models, and the ways in which a planner learns."""
