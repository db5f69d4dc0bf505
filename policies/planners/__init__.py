"""Planners that are no language models."""
