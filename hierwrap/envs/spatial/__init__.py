"""The parts that every environment on a plane shares: subgoals are places to move to."""
