"""Finding the case that a table or a COCO file means."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Mapping

from monai_semiweak.data.manifest.entry import Entry
from monai_semiweak.data.manifest.fields import did_you_mean
from monai_semiweak.errors import InputError


class CaseNames:
    """A case goes by its name, in any letter case, or by its image's file name or the end of its path."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self._names = entries.keys()
        self._meant: dict[str, set[str]] = defaultdict(set)
        for name, entry in entries.items():
            parts = entry.image[0].parts
            for alias in (name, *("/".join(parts[-count:]) for count in (1, 2, 3))):
                self._meant[_plain(alias)].add(name)

    def find(self, text: str) -> str:
        if text in self._names:
            return text
        meant = self._meant.get(_plain(text)) or self._meant.get(_plain(text).rpartition("/")[2], set())
        if len(meant) > 1:
            raise InputError(f"{text!r} may mean any of the cases {', '.join(sorted(meant))}. Write the case's name.")
        if meant:
            return next(iter(meant))
        if padded := [name for name in self._names if text and name.lstrip("0") == text]:
            raise InputError(
                f"there is no case {text!r}. Did you mean {padded[0]!r}?\n"
                "Spreadsheets drop leading zeros unless the column is formatted as text."
            )
        raise InputError(
            f"there is no case {text!r}.{did_you_mean(text, self._names)}\n"
            "Each row or image names a case of the dataset. Mend the name, add the case, or remove the entry."
        )


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().replace("\\", "/")
