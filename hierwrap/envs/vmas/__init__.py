"""Team navigation on VMAS physics. VMAS is an optional extra, under the GPL."""

from hierwrap.core.errors import require

require("vmas", "torch", "vmas", "PIL")

from hierwrap.envs.vmas.tasks import navigation, passage  # noqa: E402

__all__ = ["navigation", "passage"]
