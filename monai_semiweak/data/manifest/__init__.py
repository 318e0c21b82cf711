"""The manifest: any mix of annotation per case. Every dataset layout becomes one."""

from monai_semiweak.data.manifest.entry import Box, Entry, Point
from monai_semiweak.data.manifest.manifest import Manifest
from monai_semiweak.data.manifest.schema import Tables

__all__ = ["Box", "Entry", "Manifest", "Point", "Tables"]
