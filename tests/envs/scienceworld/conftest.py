import pytest

from hierwrap.envs.scienceworld import ScienceWorld


@pytest.fixture(scope="package")
def world():
    """One flat environment for many tests, as a JVM takes seconds to start."""
    with ScienceWorld("all", render_mode="ansi") as env:
        yield env
