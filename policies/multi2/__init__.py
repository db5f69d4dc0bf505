"""Multi²: a planner and an executor that are two LoRA adapters on one language model."""
