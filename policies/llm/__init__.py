"""Language models for planners and text executors, and the fine-tuning of their adapters.

Where to start reading:

- `local` and `server` hold the two kinds of model. `specs` builds them from planner specs.
- `caching` holds the base class of both kinds. It uses `questions` and `disk_cache`.
- `responses` decides whether a server gave a whole answer to the whole prompt.
- `sources` finds a local model's files, `loading` reads them, and `backbone` shares the result.
- `tokens`, `lost_text`, `batching` and `decoding` take a local model from prompts to replies.
- `forward`, `training` and `finetune` train LoRA adapters.

Importing this package loads neither torch nor transformers.
"""

from hierwrap.policies.llm.local import LocalLLM

__all__ = ["LocalLLM"]
