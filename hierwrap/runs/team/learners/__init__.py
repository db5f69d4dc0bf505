"""Each family of algorithms, behind the one interface that a run drives."""
