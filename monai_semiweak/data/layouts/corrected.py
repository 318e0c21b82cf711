"""The files among a model's predictions that someone has worked on, and the scan that each is for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from monai_semiweak.data.formats import is_model_labelled, is_untouched, list_images, split_ending
from monai_semiweak.data.formats.provenance import digest_in
from monai_semiweak.data.layouts.listing import role_and_key, stem_of, words_of
from monai_semiweak.data.manifest.predictions import Predictions
from monai_semiweak.data.originals import FOLDER, Original, as_label_file, copy_name
from monai_semiweak.errors import InputError


def beside_predictions(predictions: Predictions) -> Iterator[Path]:
    """The label files in the folders that models wrote to. Such a folder may hold scans too."""
    scans = {original.scan for original in predictions.originals if original.scan}
    with_scans = {scan.parent for scan in scans}
    for folder in filter(lambda folder: (folder / FOLDER).is_dir(), predictions.folders):
        for file in list_images(folder):
            if file.is_dir() or file.resolve() in scans:
                continue
            if folder not in with_scans or role_and_key(file, folder)[0] == "mask" or is_marked(file):
                yield file


def is_marked(file: Path) -> bool:
    """A damaged file is left to the check, which names it."""
    with suppress(InputError):
        return is_model_labelled(file)
    return False


def is_as_written(file: Path) -> bool:
    """Whether it is a prediction that nobody has changed."""
    if (file.parent / FOLDER / split_ending(file)[0] / copy_name(file)).exists():
        return True
    with suppress(InputError):
        return is_untouched(file)
    return False


class Sources:
    """Tells which prediction a file came from, by its header or else by its name."""

    def __init__(self, originals: Iterable[Original]) -> None:
        self._by_name: dict[tuple[str, ...], list[Original]] = defaultdict(list)
        for original in originals:
            self._by_name[words_of(original.name.casefold())].append(original)

    def of(self, file: Path) -> list[Original]:
        """The likeliest first. Empty if neither tells."""
        words = words_of(stem_of(file).casefold())
        # The longest name that the file's name, or else its folder's, holds.
        runs = [words[start : start + n] for n in range(len(words), 0, -1) for start in range(len(words) - n + 1)]
        names = [words_of(split_ending(file)[0].casefold()), *runs, words_of(file.parent.name.casefold())]
        named = next((self._by_name[name] for name in names if name in self._by_name), [])
        named = sorted(named, key=lambda original: original.folder != file.parent.resolve())
        if not (digest := is_marked(file) and digest_in(file)):
            return named
        everything = (original for group in self._by_name.values() for original in group)
        found = [one for one in named if _digest(one) == digest] or [o for o in everything if _digest(o) == digest]
        return found if named or len({original.scan for original in found}) == 1 else []


def _digest(original: Original) -> bytes | None:
    with as_label_file(original.file) as copy, suppress(InputError):
        return digest_in(copy)
    return None
