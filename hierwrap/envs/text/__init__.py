"""What all text environments share: tasks, protocols, prompts, scores and experts."""
