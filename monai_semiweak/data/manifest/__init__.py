"""The manifest: any mix of annotation per case. Every dataset layout becomes one."""

from monai_semiweak.data.manifest.entry import Box, Correction, Entry, Overrides, Point
from monai_semiweak.data.manifest.manifest import Manifest
from monai_semiweak.data.manifest.schema import Tables

__all__ = ["Box", "Correction", "Entry", "Manifest", "Overrides", "Point", "Tables"]
