"""A regular package, because opensimplex installs one of the same name that would hide ours."""
