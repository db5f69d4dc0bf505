from hierwrap.runs.text.datasets import build_dataset, import_dataset

__all__ = ["build_dataset", "import_dataset"]
