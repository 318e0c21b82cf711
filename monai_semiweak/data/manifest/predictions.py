"""Finding what models have predicted for a dataset's scans."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from monai_semiweak.data.formats import split_ending
from monai_semiweak.data.manifest.entry import Entry
from monai_semiweak.data.originals import FOLDER, Original, originals_in


def folders_near(folder: Path) -> list[Path]:
    """The folders of predictions that are `folder`, in it up to two levels deep, or beside it."""
    folder = folder.resolve()
    inside = _subfolders(folder)
    near = [folder, *inside, *(deeper for one in inside for deeper in _subfolders(one)), *_subfolders(folder.parent)]
    return [one for one in dict.fromkeys(near) if os.path.isdir(one / FOLDER)]  # noqa: PTH112, as it may be forbidden


def _subfolders(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as listing:
        return sorted(Path(item.path) for item in listing if item.is_dir() and not item.name.startswith("."))
    return []


class Predictions:
    """The models' own copies in some folders, by the scan that each was made for."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self.folders = list(dict.fromkeys(folder.resolve() for folder in folders))
        self.originals = [original for folder in self.folders for original in originals_in(folder)]
        self._by_key: dict[object, list[Original]] = defaultdict(list)
        for original in self.originals:
            self._by_key[original.scan].append(original)
            if not (original.scan and original.scan.exists()):  # the scans have been moved since
                self._by_key[original.name].append(original)

    def of(self, name: str, entry: Entry) -> list[Original]:
        if not self.originals:
            return []
        stems = (split_ending(file)[0] for file in (entry.image[0], *entry.label_files()))
        keys = (entry.image[0].resolve(), name, *(stem.removesuffix("_0000") for stem in stems))
        return list(dict.fromkeys(original for key in keys for original in self._by_key.get(key, [])))


def made_before(file: Path, originals: Iterable[Original]) -> list[Original]:
    """Those that `file` may be a correction of, going by when it was saved."""
    try:
        return [original for original in originals if original.file.stat().st_mtime <= file.stat().st_mtime]
    except OSError:
        return []
