"""The Learners of executors that are networks."""
