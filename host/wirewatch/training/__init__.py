"""Learns each device's healthy curve, filter settings and alarm limits."""

from wirewatch.training.trainer import TrainedModels, model_error_mm, train

__all__ = ["TrainedModels", "model_error_mm", "train"]
