"""Hierarchical agents: a language model names subgoals, and any policy pursues them."""

from pathlib import Path

# In a checkout, policies/ and registry/ lie beside this package instead of inside it.
if not (Path(__file__).parent / "registry").is_dir():
    __path__.append(str(Path(__file__).parent.parent))
