"""The faces of the Hierarchy, and wrappers that suit an environment to an executor."""
