"""A learned policy that adapts a workflow in one traversal. It needs the `deep` extra."""

from umlrl.runtime.storage.extras import require_extra

require_extra("deep", "The adaptation agent", "torch", "torchrl")
