"""Released import paths. The code is in ``runs.text`` and ``envs.scienceworld``."""
