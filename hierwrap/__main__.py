"""``python -m hierwrap``."""

import sys

from hierwrap.cli.main import main

sys.exit(main())
