"""Whether an agent has solved its task."""

from collections.abc import Callable
from typing import Any

Success = Callable[[Any, dict[str, Any]], bool]
