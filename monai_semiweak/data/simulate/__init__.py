"""Sparse and weak annotation, simulated from dense labels."""

from monai_semiweak.data.simulate.recipe import MIXED, Recipe, simulate, weak_kinds

__all__ = ["MIXED", "Recipe", "simulate", "weak_kinds"]
