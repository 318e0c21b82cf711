"""Spending an expert's time well: which slice to annotate next, and carrying one slice through its volume."""

from monai_semiweak.active.folders import open_pool, propagate_dataset
from monai_semiweak.active.propagation import propagate
from monai_semiweak.active.ranking import STRATEGIES, Suggestion, suggest

__all__ = ["STRATEGIES", "Suggestion", "open_pool", "propagate", "propagate_dataset", "suggest"]
