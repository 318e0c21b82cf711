"""The text by which a label file says that a model made it, and what it held then."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

import numpy as np

MODEL_LABELLED = "model-labelled by monai_semiweak"


def mark(values: np.ndarray, names: Iterable[str] = ()) -> str:
    """For a label file's values, (i, j), (i, j, k) or (i, j, k, frame), of any type. DICOM allows 64 characters.

    To rename a segment is to correct it, so a segmentation's `names` count too.
    """
    dtype = "u1" if 0 <= values.min() <= values.max() <= 255 else "<i4"
    digest = hashlib.sha256("\n".join(names).encode())
    for part in values.T:
        digest.update(np.ascontiguousarray(part, dtype).data)
    return f"{MODEL_LABELLED}, digest {digest.hexdigest()[:16]}"
