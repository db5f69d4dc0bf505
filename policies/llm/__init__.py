"""Language models: local ones with LoRA adapters, and their fine-tuning.

Importing this package loads neither torch nor transformers.
"""

from hierwrap.policies.llm.local import LocalLLM

__all__ = ["LocalLLM"]
