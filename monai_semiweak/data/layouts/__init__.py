"""Dataset layouts: our manifest, nnU-Net's, the Decathlon's, and the downloads of BraTS, RETOUCH and OpenOrganelle."""

from monai_semiweak.data.layouts.detect import find_layout, manifest_in, open_dataset, parts_of
from monai_semiweak.data.layouts.listing import MANIFEST_NAMES
from monai_semiweak.data.layouts.scans import scans_in, spacing_in

__all__ = ["MANIFEST_NAMES", "find_layout", "manifest_in", "open_dataset", "parts_of", "scans_in", "spacing_in"]
