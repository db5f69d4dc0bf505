"""The stages in which a planner learns on its own: distillation, teaching and FALCON."""
