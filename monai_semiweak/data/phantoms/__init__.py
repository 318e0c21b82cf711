"""Seeded, generated scans with known labels. They prove that a pipeline works, never how accurate it is."""

from monai_semiweak.data.phantoms.folder import write_phantoms
from monai_semiweak.data.phantoms.kinds import PHANTOMS, make_phantom
from monai_semiweak.data.phantoms.oct import Retina, draw_retina

__all__ = ["PHANTOMS", "Retina", "draw_retina", "make_phantom", "write_phantoms"]
