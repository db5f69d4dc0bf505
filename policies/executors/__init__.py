"""Policies that pursue subgoals, and the algorithms that train them."""
