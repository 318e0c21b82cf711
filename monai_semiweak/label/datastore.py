"""The desk's scans and labels, as MONAI Label's datastore. It never replaces or removes a file of the user's."""

from __future__ import annotations

import io
import shutil
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

from monailabel.interfaces.datastore import Datastore
from monailabel.utils.others.generic import file_checksum

from monai_semiweak.atomic import atomic
from monai_semiweak.data.formats import split_ending, write_scan
from monai_semiweak.data.manifest.overrides import write_overrides
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.label.desk import Desk, check_name
from monai_semiweak.label.marks import segments_for
from monai_semiweak.label.outbox import Outbox
from monai_semiweak.label.viewing import as_served, is_left_handed, with_k_reversed

FINAL, ORIGINAL = "final", "original"


def client_of(request: dict[str, Any]) -> str:
    return str(request.get("client_id") or "")


class Studies(Datastore):
    """The label tagged `final` is a scan's annotation. Slicer fetches only `original`, so that shows it too.

    Labels of other tags, and the `original` of a scan with no annotation, are merely stored, as batch inference asks.
    """

    def __init__(self, desk: Desk) -> None:
        self.desk, self.workspace, self.outbox = desk, desk.workspace, Outbox()

    def name(self) -> str:
        return self.desk.folder.name

    def description(self) -> str:
        return "Scans, and the slices that are annotated on them."

    def refresh(self) -> None:
        self.desk.refresh()

    def list_images(self) -> list[str]:
        return list(self.desk.project.entries)

    def get_labeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return list(self.desk.project.annotated)

    def get_unlabeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return sorted(set(self.list_images()) - set(self.get_labeled_images()))

    def status(self) -> dict[str, Any]:
        tags = Counter(tag for labels in self._tags().values() for tag in labels)
        return {"total": len(self.list_images()), "completed": tags[FINAL], "label_tags": tags}

    def json(self) -> dict[str, Any]:
        objects = {
            case: {"image": {"info": {}}, "labels": {tag: {"info": self.get_label_info(case, tag)} for tag in tags}}
            for case, tags in self._tags().items()
        }
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def get_image_uri(self, image_id: str) -> str:
        case = self.desk.find(image_id)
        view = as_served(self.desk.load(case)[0])
        # Clicks come as voxel indices, which all versions of Slicer count alike only in a right-handed volume.
        view = with_k_reversed(view) if is_left_handed(view) else view
        return str(self.outbox.scan(view, self.desk.project.entries[case].image))

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        """Without a checksum, Slicer would reuse any file of this name that it has cached."""
        path = self.get_image_uri(image_id)
        return {"name": Path(path).name, "path": path, "checksum": file_checksum(path)}

    def get_image(self, image_id: str, params: Any = None) -> io.BytesIO:
        return io.BytesIO(Path(self.get_image_uri(image_id)).read_bytes())

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        self.desk.upload(client_of(image_info), image_id, Path(image_filename))
        return image_id

    def remove_image(self, image_id: str) -> None:
        raise InputError(f"The server removes no scan. Move it out of {self.desk.folder} yourself.")

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        return dict.fromkeys(self._tags().get(image_id, ()), image_id)

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return self.get_labels_by_image_id(image_id).get(tag, "")

    def get_label_info(self, label_id: str, label_tag: str) -> dict[str, Any]:
        names = {name: value for value, name in enumerate(segments_for(self.workspace.classes), 1)}
        return {"params": {"label_names": names}} if label_tag == ORIGINAL else {}

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        case = self.desk.find(label_id)
        if label_tag not in (FINAL, ORIGINAL) or case not in self.desk.project.annotated:
            return str(self._stored().get((self.desk.project.keys[case], label_tag), ""))
        scan, earlier = self.desk.load(case)
        if label_tag == FINAL:
            write_overrides(earlier.labels, scan, earlier.classes, file := self.outbox.new_file(".nii.gz"))
        else:
            write_scan(Scan(earlier.shown()[None], as_served(scan).affine), file := self.outbox.new_file(".nrrd"))
        return str(file)

    def get_label(self, label_id: str, label_tag: str, params: Any = None) -> io.BytesIO | None:
        return io.BytesIO(Path(path).read_bytes()) if (path := self.get_label_uri(label_id, label_tag)) else None

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        file = Path(label_filename)
        if label_tag.casefold() == FINAL:
            return self.desk.submit(client_of(label_info), image_id, file, label_info)
        check_name(label_tag)
        case = self.desk.find(image_id)
        key, folder = self.desk.project.keys[case], self.workspace.root / "labels" / _text(label_tag)
        if earlier := self._stored().get((key, folder.name)):
            earlier.unlink()
        with atomic(folder / f"{key}{split_ending(file)[1]}") as partial:
            shutil.copyfile(file, partial)
        return case

    def remove_label(self, label_id: str, label_tag: str) -> None:
        """The submissions stay, as does any annotation that the scan came with."""
        key = self.desk.project.keys[self.desk.find(label_id)]
        if file := self.workspace.annotation_file(key) if label_tag == FINAL else self._stored().get((key, label_tag)):
            file.unlink(missing_ok=True)
        self.desk.refresh().save()

    def update_image_info(self, image_id: str, info: dict[str, Any]) -> None:
        """Next Sample notes the time here, which nothing reads."""

    def _not_offered(self, *_: Any) -> NoReturn:
        raise InputError(f"The server does not offer this. Its files are in {self.workspace.root}.")

    set_name = set_description = update_label_info = datalist = get_dataset_archive = _not_offered

    def _stored(self) -> dict[tuple[str, str], Path]:
        files = (file for file in self.workspace.root.glob("labels/*/[!.]*") if file.parent.name != FINAL)
        return {(split_ending(file)[0], file.parent.name): file for file in files}

    def _tags(self) -> dict[str, list[str]]:
        project, stored = self.desk.project, self._stored()
        others, annotated = sorted({tag for _, tag in stored}), set(project.annotated)
        return {
            case: sorted(
                {tag for tag in others if (key, tag) in stored} | ({FINAL, ORIGINAL} if case in annotated else set())
            )
            for case, key in project.keys.items()
        }


def _text(tag: str) -> str:
    """MONAI Label's own tags are members of an enum."""
    return getattr(tag, "value", tag)
