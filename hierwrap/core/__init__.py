"""The planning loop and its parts. Knows no environment and no learner."""
