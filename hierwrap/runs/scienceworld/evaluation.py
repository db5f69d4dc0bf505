from hierwrap.runs.text.evaluation import run_protocol

__all__ = ["run_protocol"]
