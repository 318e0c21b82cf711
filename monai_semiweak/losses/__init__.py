"""MONAI loss modules, each usable alone in 2D and 3D."""

from monai_semiweak.losses.candidate import CandidateLoss

__all__ = ["CandidateLoss"]
