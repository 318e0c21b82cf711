"""The manifest's classes, and how its masks are to be understood, from the files and from their owner's answers."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from copy import deepcopy

from monai_semiweak.data.formats.folders import is_stack
from monai_semiweak.data.layouts.listing import abridged
from monai_semiweak.data.layouts.plain.answers import Answers, items_of
from monai_semiweak.data.layouts.plain.contents import Contents, survey
from monai_semiweak.data.layouts.plain.extent import state_slices
from monai_semiweak.data.layouts.plain.naming import Naming, named_as
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.data.manifest.classes import class_number, numbered
from monai_semiweak.data.manifest.coco import Coco
from monai_semiweak.data.manifest.document import read_document


def settle(
    manifest: Manifest, answers: Answers, notes: list[str], sliced: Collection[str], *, is_new: bool
) -> list[str]:
    """Changes `manifest`, and returns the options that it still lacks. `sliced` are cases that are single slices."""
    manifest.spacing = answers.millimetres or manifest.spacing
    if answers.alignment:
        manifest.alignment = "index" if answers.alignment == "index" else "position"
    if answers.boxes:
        manifest.exhaustive_boxes = answers.boxes == "all"
    contents = survey(manifest.cases)
    known = set(manifest.classes)
    others = _saved_otherwise(manifest, contents, answers)
    for name in others:
        contents[name].values.clear()
    naming = _name_classes(manifest, contents, answers, notes, is_new)
    for entry in map(manifest.cases.__getitem__, others):  # in a structure's own file, any value but 0 is it
        assert entry.mask
        entry.structures, entry.mask = {max(naming.classes, key=naming.classes.__getitem__): entry.mask}, None
    if others:
        notes.append("Some masks hold 1 and others 255. Both are taken for the one structure.")
    _note_unlisted(manifest, contents, naming, known, notes)
    if answers.priority:
        classes = numbered(manifest.classes, manifest.background)
        manifest.priority = [classes.names[class_number(name, classes)] for name in items_of(answers.priority)]
    return state_slices(manifest, contents, answers, notes, sliced)


def _saved_otherwise(manifest: Manifest, contents: Mapping[str, Contents], answers: Answers) -> list[str]:
    """Programs save a binary mask with 1 or with 255. Where both occur, the cases whose value is not the class's."""
    held = {frozenset(one.values) for one in contents.values() if one.values}
    structures, typed = set(manifest.classes.values()) - {0}, items_of(answers.classes)
    named = {name.casefold() for one in contents.values() for name in (*one.segments, *one.shapes)}
    if held != {frozenset({1}), frozenset({255})} or max(len(structures), len(typed), len(named)) > 1:
        return []
    other = 1 if structures == {255} or "".join(typed).endswith("255") else 255
    found = {name: entry for name, entry in manifest.cases.items() if contents[name].values == {other}}
    plain = all(entry.mask and not (is_stack(entry.mask) or entry.scribbles) for entry in found.values())
    marks = manifest.unannotated or any(contents[name].filled or entry.unannotated for name, entry in found.items())
    return list(found) if plain and not marks else []


def _name_classes(
    manifest: Manifest, contents: Mapping[str, Contents], answers: Answers, notes: list[str], is_new: bool
) -> Naming:
    found = list(contents.values())
    if is_new and not any(one.values or one.segments for one in found):  # a model's values are all there is to go by
        corrected = {
            n: Entry(image=e.image, frame=e.frame, mask=e.corrections[0].file)
            for n, e in manifest.cases.items()
            if e.corrections
        }
        found += survey(corrected).values()
    # A case with settings of its own is as its owner wants it.
    own = {value for entry in manifest.cases.values() for value in entry.unannotated or []}
    values = {value for one in found for value in one.values} - own
    renamed = {name for entry in manifest.cases.values() for name in entry.segments or {}}
    names = [name for one in found for name in (*one.segments, *one.shapes) if name not in renamed]
    names += [name for file in manifest.tables.coco or [] for name in Coco.parse(read_document(file), file).names]
    names = list(dict.fromkeys(names))
    old = (
        Naming()
        if is_new
        else Naming(manifest.classes, manifest.unannotated or [], manifest.segments or {}, manifest.scribble_background)
    )
    naming = deepcopy(old)
    naming.extend(values, names)
    text = answers.classes
    if text is None and (set(naming.unnamed) - set(old.classes) or len(naming.classes) == 1 and is_new):
        text = answers.ask(_question(naming), ()) or None
    elif text is None and is_new and len(names) > 1:
        text = (
            answers.ask(f"The masks have {abridged(names, 40)}.\nWhich should the model find? Enter takes them all", ())
            or None
        )
    if text is not None:
        naming = named_as(text, values, names, old)
        if naming.classes["background"] and any(entry.scribbles for entry in manifest.cases.values()):
            naming.scribble_background, naming.classes["background"] = naming.classes["background"], 0
        if not manifest.background:
            del naming.classes["background"]
        _rename(manifest, old, naming)
    elif is_new and len(naming.classes) == 1:
        naming.classes["structure"] = 1
        notes.append("No mask shows a structure yet.")
    manifest.classes, manifest.scribble_background = naming.classes, naming.scribble_background
    manifest.unannotated = naming.unannotated or None
    if naming != old:
        notes += _describe(naming, values, any(entry.scribbles for entry in manifest.cases.values()))
    manifest.segments = naming.segments or None
    return naming


def _question(naming: Naming) -> str:
    held = [str(value) if name.startswith("class_") else name for name, value in naming.classes.items() if value]
    start = f"The masks hold {abridged(held, 20)}." if held else "No mask shows a structure yet."
    return f"{start}\nName the structures in that order, with commas between them"


def _describe(naming: Naming, values: Collection[int], scribbles: bool) -> list[str]:
    structures = {name: value for name, value in naming.classes.items() if value and name != "background"}
    named = [f"{name} ({value} in the masks)" if value in values else name for name, value in structures.items()]
    lines = [f"Structures: {abridged(named, 20)}."]
    if naming.unnamed:
        lines.append("To name them, run this again with --update --classes NAME,NAME, in that order.")
    if renamed := [f"{old} is {new}" for old, new in naming.segments.items() if new]:
        lines.append(f"In the masks, {abridged(renamed, 20)}.")
    if others := [old for old, new in naming.segments.items() if new is None]:
        lines.append(f"Not learned, as they are not among the classes: {abridged(others, 20)}.")
    if naming.unannotated:
        lines.append(
            f"Took {naming.unannotated} for 'nobody outlined this'. If it is a structure, name it in --classes."
        )
    if scribbles and naming.scribble_background is None:
        lines.append("If the scribbles mark the background with a value, add background=VALUE to --classes.")
    return lines


def _rename(manifest: Manifest, old: Naming, new: Naming) -> None:
    """Wherever a class that has got another name is mentioned."""
    by_value = {value: name for name, value in new.classes.items()}
    successors = {name: by_value.get(value) for name, value in old.classes.items()}

    def renamed(names: list[str]) -> list[str]:
        kept = (name if name in new.classes else successors.get(name) for name in names)
        return list(filter(None, kept))

    manifest.priority = renamed(manifest.priority)
    manifest.regions = {region: renamed(names) for region, names in manifest.regions.items()}
    for settings in (manifest, *manifest.cases.values()):
        settings.not_annotated = settings.not_annotated and renamed(settings.not_annotated)


def _note_unlisted(
    manifest: Manifest, contents: Mapping[str, Contents], naming: Naming, known: set[str], notes: list[str]
) -> None:
    """A structure with no file or no segment may only have been skipped, so it is not taught as absent."""
    classes, lacking = numbered(manifest.classes, manifest.background), []
    for name, entry in manifest.cases.items():
        if contents[name].segments and entry.label_files() and manifest.not_annotated is None and not entry.segments:
            listed = set(map(naming.class_of, contents[name].segments))
            missing = [classes.names[n] for n in classes.foreground if classes.names[n] not in listed]
            if entry.not_annotated is not None:  # what its owner has said of the earlier classes stands
                missing = [one for one in missing if one not in known and one not in entry.not_annotated]
            if missing:
                entry.not_annotated = [*(entry.not_annotated or []), *missing]
                lacking.append(f"{name} ({abridged(missing, 3)})")
    if lacking:
        notes.append(
            f"Some cases have no mask or segment for a structure, which is taken to mean that nobody looked for it: "
            f"{abridged(lacking)}. If it is truly absent, give it an empty one."
        )
