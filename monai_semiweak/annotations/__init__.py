"""The annotation model: whatever an expert gave becomes candidates and presences."""

from monai_semiweak.annotations.annotation import Annotation, Kind, Note, Presence
from monai_semiweak.annotations.builder import AnnotationBuilder, Contradiction
from monai_semiweak.annotations.region import Region

__all__ = ["Annotation", "AnnotationBuilder", "Contradiction", "Kind", "Note", "Presence", "Region"]
