"""MONAI transforms for partly annotated data, and the tensor functions that they wrap."""

from monai_semiweak.augmentation.cutout import random_blocks
from monai_semiweak.augmentation.intensity import Jitter, jitter
from monai_semiweak.augmentation.spatial import Geometry, Warp
from monai_semiweak.augmentation.views import Strong, View, strong_view
from monai_semiweak.transforms.cutout import RandCutOut, RandCutOutd
from monai_semiweak.transforms.flatten import (
    FlattenRetina,
    FlattenRetinad,
    find_shifts,
    flatten_annotation,
    shift_columns,
    unshift_columns,
)
from monai_semiweak.transforms.intensity import RandJitter, RandJitterd
from monai_semiweak.transforms.slices import KeepSlices, KeepSlicesd, RandKeepSlices, RandKeepSlicesd
from monai_semiweak.transforms.sparse import (
    RandSparseAffine,
    RandSparseAffined,
    SparsePad,
    SparsePadd,
    SparseResize,
    SparseResized,
    SparseSpacing,
    SparseSpacingd,
)
from monai_semiweak.transforms.views import RandViews, RandViewsd
from monai_semiweak.transforms.weak_annotation import (
    MaskToBoxes,
    MaskToBoxesd,
    MaskToImageLabels,
    MaskToImageLabelsd,
    MaskToPoints,
    MaskToPointsd,
    MaskToScribbles,
    MaskToScribblesd,
)

__all__ = [
    "FlattenRetina",
    "FlattenRetinad",
    "Geometry",
    "Jitter",
    "KeepSlices",
    "KeepSlicesd",
    "MaskToBoxes",
    "MaskToBoxesd",
    "MaskToImageLabels",
    "MaskToImageLabelsd",
    "MaskToPoints",
    "MaskToPointsd",
    "MaskToScribbles",
    "MaskToScribblesd",
    "RandCutOut",
    "RandCutOutd",
    "RandJitter",
    "RandJitterd",
    "RandKeepSlices",
    "RandKeepSlicesd",
    "RandSparseAffine",
    "RandSparseAffined",
    "RandViews",
    "RandViewsd",
    "SparsePad",
    "SparsePadd",
    "SparseResize",
    "SparseResized",
    "SparseSpacing",
    "SparseSpacingd",
    "Strong",
    "View",
    "Warp",
    "find_shifts",
    "flatten_annotation",
    "jitter",
    "random_blocks",
    "shift_columns",
    "strong_view",
    "unshift_columns",
]
