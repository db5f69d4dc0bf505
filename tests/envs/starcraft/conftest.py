import os
from pathlib import Path

import pytest

_BESIDE_THE_CHECKOUT = Path(__file__).parents[4] / "shared" / "maps"


@pytest.fixture
def mosmac_map():
    """Find one of MOSMAC's maps, which are not part of this project."""

    def find(kind):
        folder = Path(os.environ.get("MOSMAC_MAPS", _BESIDE_THE_CHECKOUT))
        path = folder / f"4t_vs_4t_large_{kind}.SC2Map"
        if not path.is_file():
            pytest.skip("Set MOSMAC_MAPS to the folder of MOSMAC's maps.")
        return path

    return find
