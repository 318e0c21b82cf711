"""Adding the cases that were found in a folder to a manifest that someone may have edited."""

from __future__ import annotations

from pathlib import Path

from monai_semiweak.data.formats.folders import is_stack, pictures_of
from monai_semiweak.data.layouts.listing import plain, words_of
from monai_semiweak.data.layouts.plain.cases import Found
from monai_semiweak.data.layouts.plain.corrections import Corrections
from monai_semiweak.data.layouts.unused import files_of
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.errors import InputError


def merge(manifest: Manifest, found: Found, corrections: Corrections | None) -> list[str]:
    """Adds what `manifest` lacks, and changes nothing else. Returns the cases whose new mask began as a prediction."""
    by_image = {
        (plain(file), entry.frame): name
        for name, entry in manifest.cases.items()
        for image in entry.image
        for file in parts_of(image)
    }
    used, with_frames = files_of(manifest), {image for image, frame in by_image if frame is not None}
    corrected = []
    for name, new in found.entries.items():
        image, labels = plain(new.image[0]), [file for file in new.files() if file not in new.image]
        if (known := by_image.get((image, new.frame))) is None:
            if image in with_frames and all(plain(file) in used for file in labels):
                continue
            if name in manifest.cases:
                if manifest.cases[name].image[0].exists():
                    raise InputError(f"{manifest.cases[name].image[0]} and {image} are both called {name}. Rename one.")
                manifest.cases[name].image = new.image  # it was moved or converted
            else:
                manifest.cases[name] = Entry(image=new.image, frame=new.frame, patient=new.patient)
                manifest.validation = [*manifest.validation, *[name] * (name in found.validation)]
        entry = manifest.cases[name := known or name]
        if new.mask and (plain(new.mask) not in used or new.frame is not None) and not _has(entry, new.mask):
            if corrections and (originals := corrections.copied(manifest, name, new.mask)):
                corrections.attach(manifest, name, new.mask, originals)
                corrected.append(name)
            elif not (entry.structures or (entry.mask and (entry.mask.exists() or is_stack(entry.mask)))):
                entry.mask = new.mask
        if not entry.mask:
            added = {key: file for key, file in new.structures.items() if key not in entry.structures}
            entry.structures = entry.structures | added
            if added and entry.not_annotated:
                arrived = {words_of(key.casefold()) for key in added}
                entry.not_annotated = [
                    one for one in entry.not_annotated if words_of(one.casefold()) not in arrived
                ] or None
        entry.scribbles = entry.scribbles or new.scribbles
        entry.markups = [*entry.markups, *(one for one in new.markups if plain(one.file) not in used)]
    if found.coco:
        manifest.tables = manifest.tables.model_copy(update={"coco": [*(manifest.tables.coco or []), *found.coco]})
    return corrected


def _has(entry: Entry, file: Path) -> bool:
    return plain(file) in map(plain, entry.files())


def parts_of(image: Path) -> list[Path]:
    return [image, *pictures_of(image)] if is_stack(image) else [image]
