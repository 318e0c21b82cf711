"""Scoring predictions against the truth."""

from monai_semiweak.engine.evaluation.scores import evaluate

__all__ = ["evaluate"]
