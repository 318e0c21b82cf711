"""Reading and writing images and label volumes, in the formats that users have."""

from monai_semiweak.data.formats.cases import find_scans
from monai_semiweak.data.formats.files import is_segmentation, split_ending
from monai_semiweak.data.formats.folders import is_image, list_images, passed_over
from monai_semiweak.data.formats.guards import MAX_VOXELS
from monai_semiweak.data.formats.images import frames_of, read_scan
from monai_semiweak.data.formats.labels import classes_without_segment, read_label_map, read_labels, segment_names
from monai_semiweak.data.formats.provenance import is_model_labelled, is_untouched
from monai_semiweak.data.formats.writing import label_path, write_labels, write_scan

__all__ = [
    "MAX_VOXELS",
    "classes_without_segment",
    "find_scans",
    "frames_of",
    "is_image",
    "is_model_labelled",
    "is_segmentation",
    "is_untouched",
    "label_path",
    "list_images",
    "passed_over",
    "read_label_map",
    "read_labels",
    "read_scan",
    "segment_names",
    "split_ending",
    "write_labels",
    "write_scan",
]
