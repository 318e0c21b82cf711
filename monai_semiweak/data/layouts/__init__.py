"""Dataset layouts: nnU-Net's, the Decathlon's, BraTS's and our manifest."""

from monai_semiweak.data.layouts.detect import MANIFEST_NAMES, find_layout, open_dataset

__all__ = ["MANIFEST_NAMES", "find_layout", "open_dataset"]
