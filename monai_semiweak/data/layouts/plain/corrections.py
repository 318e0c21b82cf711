"""Adding the predictions that someone has corrected to their cases."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import find_scans, list_images
from monai_semiweak.data.formats.images import read_file
from monai_semiweak.data.layouts.corrected import Sources, beside_predictions, is_as_written, is_marked
from monai_semiweak.data.layouts.listing import holds_few_values, plain, role_and_key
from monai_semiweak.data.manifest import Correction, Entry, Manifest
from monai_semiweak.data.manifest.assemble import frame_name, loader_of, patient_of
from monai_semiweak.data.manifest.label_files import vouches
from monai_semiweak.data.manifest.predictions import Predictions, folders_near, made_before
from monai_semiweak.data.originals import Original, as_label_file
from monai_semiweak.errors import InputError


class Corrections:
    """`given` are the files and folders that the user named. Only those can bring scans that the dataset lacks."""

    def __init__(self, folder: Path, given: Sequence[Path], known: Sequence[Path]) -> None:
        places = [path if path.is_dir() else path.parent for path in given]
        self.predictions = Predictions([*known, *(one for place in (*places, folder) for one in folders_near(place))])
        self._folder, self._sources = folder, Sources(self.predictions.originals)
        self._given = [plain(file) for path in given for file in (list_images(path) if path.is_dir() else [path])]
        self._invited = {*(file.resolve().parent for file in self._given), *map(Path.resolve, known)}
        if given and not self.predictions.originals:
            raise InputError(
                f"{given[0]} holds no predictions, and there are none beside it to compare its files with. "
                "Also give --corrections the folder that semiweak predict wrote, with its hidden .originals."
            )

    def among(self, files: Iterable[Path]) -> set[Path]:
        """Those of `files` that are predictions, corrected or not, and all such files elsewhere."""
        beside = [file for file in beside_predictions(self.predictions) if self._sources.of(file) or self._asked(file)]
        by_target = {file.resolve(): file for file in files}
        marked = (file for file in by_target.values() if file.is_file() and (is_marked(file) or self._renamed(file)))
        return {by_target.get(file.resolve(), file) for file in (*beside, *self._given, *marked)}

    def add(self, manifest: Manifest, files: Collection[Path]) -> tuple[list[str], list[Path]]:
        """The cases that got one of `files`, and the changed files whose case is not known."""
        names, unknown = [], []
        by_scan: dict[Original, list[str]] = {}
        for name, entry in manifest.cases.items():
            for one in self.predictions.of(name, entry):
                by_scan.setdefault(one, []).append(name)
        for file in sorted(files, key=lambda file: (file.stat().st_mtime, file)):
            if is_as_written(file):
                continue
            sources = self._sources.of(file) or self._by_content(manifest, file)
            original = next((one for one in sources if one in by_scan), sources[0] if sources else None)
            if original and original not in by_scan and self._asked(file) and original.scan and original.scan.exists():
                by_scan[original] = [_new_case(manifest, original)]
            if original in by_scan:
                assert original
                for name in _changed_frames(manifest, by_scan[original], file, original):
                    self.attach(manifest, name, file, [original])
                    names.append(name)
            elif not original or self._asked(file):
                unknown.append(file)
        return names, unknown

    def take_over_masks(self, manifest: Manifest) -> list[str]:
        """A prediction that was saved over a case's mask becomes its correction. Returns those cases."""
        names = []
        for name, entry in manifest.cases.items():
            vouched = entry.slices or manifest.tables.slices or (manifest.version == 1 and vouches(manifest.slices))
            if entry.mask and not vouched and (originals := self.copied(manifest, name, entry.mask)):
                self.attach(manifest, name, entry.mask, originals)
                entry.mask = None
                names.append(name)
        return names

    def copied(self, manifest: Manifest, name: str, file: Path) -> list[Original]:
        """The predictions for the case `name`, if `file` began as one of them."""
        entry = manifest.cases[name].with_defaults(manifest)
        if originals := made_before(file, self.predictions.of(name, entry)):
            with suppress(InputError):  # it is for another scan, or the check will name what is wrong
                changes = loader_of(manifest).label_files(entry).changes(file, originals)
                return originals if changes and changes.is_copy else []
        return []

    def attach(self, manifest: Manifest, name: str, file: Path, originals: Iterable[Original]) -> None:
        manifest.cases[name].corrections = [*manifest.cases[name].corrections, Correction(file=file)]
        listed = {folder.resolve() for folder in manifest.predictions}
        manifest.predictions = [*manifest.predictions, *sorted({one.folder for one in originals} - listed)]

    def _renamed(self, file: Path) -> bool:
        """Whether it is named after a prediction and like no mask, but holds one."""
        scans = [original.scan for original in self._sources.of(file)]
        if not scans or file.resolve() in scans or role_and_key(file, self._folder)[0] != "image":
            return False
        with suppress(InputError):
            return holds_few_values(read_file(file).voxels)
        return False

    def _by_content(self, manifest: Manifest, file: Path) -> list[Original]:
        return next(filter(None, (self.copied(manifest, name, file) for name in manifest.cases)), [])

    def _asked(self, file: Path) -> bool:
        return file.resolve().parent in self._invited


def _new_case(manifest: Manifest, original: Original) -> str:
    assert original.scan
    [files] = find_scans(original.scan, len(manifest.channels)).values()
    name = original.name if original.name not in manifest.cases else f"{original.scan.parent.name}_{original.name}"
    if name in manifest.cases:
        raise InputError(f"{original.scan} and {manifest.cases[name].image[0]} are both called {name}. Rename one.")
    manifest.cases[name] = Entry(image=list(files))
    return name


def _changed_frames(manifest: Manifest, names: list[str], file: Path, original: Original) -> list[str]:
    """`names` are the cases of one scan. Each frame of a cine that was changed is a case, or becomes one."""
    first = manifest.cases[names[0]]
    with as_label_file(original.file) as copy:
        if (
            original.file.name.split(".", 1)[1].startswith(("seg.", "dcm"))
            or len(before := read_file(copy).voxels) == 1
        ):
            return names[:1]
    after = read_file(file).voxels
    if after.shape != before.shape:
        raise InputError(f"{file} is a correction of a cine, but has another size. Save it with all its frames.")
    cases = {manifest.cases[name].frame: name for name in names}
    changed = [n for n in range(len(before)) if not np.array_equal(before[n], after[n])]
    shift = 0 if first.frame is None or not names[0].endswith(frame_name("", first.frame + 1)) else 1
    for n in set(changed) - cases.keys():
        cases[n] = frame_name(original.name, n + shift)
        manifest.cases[cases[n]] = Entry(image=first.image, frame=n, patient=first.patient or patient_of(names[0]))
        names.append(cases[n])
    if changed and None in cases:
        del manifest.cases[cases[None]]
        names.remove(cases[None])
    return [cases[n] for n in changed]
