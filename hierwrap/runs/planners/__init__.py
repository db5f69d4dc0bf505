"""Training planners: by a rule, by outcomes, and by reinforcement learning."""
