"""The slices in one DICOM file. An enhanced multi-frame file states a position and a rescaling for each."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from monai_semiweak.data.formats import itk
from monai_semiweak.data.formats.dtypes import rescaled
from monai_semiweak.data.formats.grids import LPS
from monai_semiweak.data.formats.guards import check_size, reading
from monai_semiweak.data.formats.stored import check_dicom
from monai_semiweak.data.scan import Scan

_PLAIN_FRAMES = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage


@dataclass(frozen=True, eq=False)
class Frame:
    """Slices at one position with different `time` and the same `echo` are a cine."""

    name: str
    affine: np.ndarray
    echo: tuple[float, ...]
    time: tuple[float, ...]


class DicomFile:
    """pydicom reads the header. SimpleITK decodes the pixels, since it has every codec."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            self.tags = tags = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            if "Rows" not in tags:
                raise ValueError("it has no pixels")
            self.size = (tags.Columns, tags.Rows, int(tags.get("NumberOfFrames") or 1))
            check_size(path, (*self.size, tags.get("SamplesPerPixel", 1)))
            check_dicom(path, tags)
            self.enhanced = "PerFrameFunctionalGroupsSequence" in tags

    @cached_property
    def frames(self) -> list[Frame]:
        with reading(self.path):
            return [self._frame(index) for index in range(self.size[2])]

    def read(self) -> Scan:
        """The rescaled frames in the file's order, on the grid that ITK gives it."""
        with reading(self.path):
            if not self.enhanced:
                return itk.read_voxels(self._itk_header)
            stored = self._stored_values()
            rescalings = (self._group(n, "PixelValueTransformationSequence") or self.tags for n in range(self.size[2]))
            pages = [
                rescaled(page, *_numbers(own, "RescaleSlope", missing=1), *_numbers(own, "RescaleIntercept"))
                for page, own in zip(stored.voxels.T, rescalings, strict=True)
            ]
            return Scan(np.stack(pages).T, self.frames[0].affine, self.path, stored.fourth_axis)

    @cached_property
    def _itk_header(self) -> Any:
        return itk.read_header(self.path, "GDCMImageIO")

    def _group(self, index: int, name: str) -> Any:
        return functional_group(self.tags, index, name)

    def _frame(self, index: int) -> Frame:
        tags, name = self.tags, f"frame {index + 1} of {self.path.name}" if self.size[2] > 1 else self.path.name
        position = self._group(index, "PlanePositionSequence").get("ImagePositionPatient")
        orientation = self._group(index, "PlaneOrientationSequence").get("ImageOrientationPatient")
        if not (position and orientation):
            affine = itk.affine_of(self._itk_header)
            affine[:, 3] = affine @ [0, 0, index, 1]
            echo = _numbers(tags, "EchoTime")
            return Frame(name, affine, echo, _numbers(tags, "TemporalPositionIdentifier", "TriggerTime"))
        measures = self._group(index, "PixelMeasuresSequence")
        across, down = np.array(orientation, float).reshape(2, 3)
        rows, columns = map(float, measures.get("PixelSpacing") or (1, 1))
        thickness = abs(float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 1))
        affine = np.eye(4)
        affine[:3] = np.column_stack([across * columns, down * rows, np.cross(across, down) * thickness, position])
        time = (
            *_numbers(self._group(index, "FrameContentSequence"), "TemporalPositionIndex"),
            *_numbers(self._group(index, "CardiacSynchronizationSequence"), "NominalCardiacTriggerDelayTime"),
        )
        return Frame(name, LPS @ affine, _numbers(self._group(index, "MREchoSequence"), "EffectiveEchoTime"), time)

    def _stored_values(self) -> Scan:
        """ITK gives all frames the first one's rescaling, so it gets a copy with the pixels alone."""
        whole = pydicom.dcmread(self.path, force=True)
        for element in list(whole):
            if element.tag.group not in (0x0028, 0x7FE0) or element.keyword.startswith("Rescale"):
                del whole[element.tag]
        whole.SOPClassUID = whole.file_meta.MediaStorageSOPClassUID = _PLAIN_FRAMES
        whole.SOPInstanceUID = pydicom.uid.generate_uid()
        with tempfile.TemporaryDirectory() as folder:
            whole.save_as(copy := Path(folder, "pixels.dcm"))
            del whole
            return itk.read_voxels(itk.read_header(copy, "GDCMImageIO"))


def functional_group(tags: Any, index: int, name: str) -> Any:
    """A functional group, which is either the frame's own or shared by all; empty if it is neither."""
    own, shared = tags.get("PerFrameFunctionalGroupsSequence"), tags.get("SharedFunctionalGroupsSequence")
    return ((own and own[index].get(name)) or (shared and shared[0].get(name)) or [{}])[0]


def _numbers(tags: Any, *keywords: str, missing: float = 0) -> tuple[float, ...]:
    return tuple(float(np.ravel(tags.get(keyword) or missing)[0]) for keyword in keywords)
