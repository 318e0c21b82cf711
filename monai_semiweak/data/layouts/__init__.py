"""Dataset layouts: our manifest, nnU-Net's, the Decathlon's, and the downloads of BraTS, RETOUCH and OpenOrganelle."""

from monai_semiweak.data.layouts.detect import MANIFEST_NAMES, find_layout, open_dataset, parts_of, scans_in

__all__ = ["MANIFEST_NAMES", "find_layout", "open_dataset", "parts_of", "scans_in"]
