"""Which slices of the masks were outlined. Only their owner knows."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from monai_semiweak.data.layouts.listing import abridged
from monai_semiweak.data.layouts.plain.answers import Answers
from monai_semiweak.data.layouts.plain.contents import Contents
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.manifest.fields import AXES
from monai_semiweak.data.manifest.schema import VERSION
from monai_semiweak.log import counted

_SLICES = (
    "Was every slice of each mask outlined, so that an empty slice shows no structure (all)?\n"
    "Or were only some, so that only the slices with paint count (painted)?"
)


def state_slices(
    manifest: Manifest, contents: Mapping[str, Contents], answers: Answers, notes: list[str], sliced: Collection[str]
) -> list[str]:
    """Returns the options of which one is still needed. `sliced` are cases that are single slices of a volume."""
    entries = manifest.cases
    open_cases = {
        name: one
        for name, one in contents.items()
        if entries[name].slices is None and (entries[name].mask or entries[name].structures)
    }
    marks = set(manifest.unannotated or [])
    unsaid = [name for name, one in open_cases.items() if one.volume and not one.values & marks]
    blank = [name for name in sliced if name in open_cases and not contents[name].values]
    slices = answers.slices or ("painted" if answers.axis else None)
    if slices is None and manifest.slices is None and not manifest.tables.slices and (unsaid or blank):
        slices = answers.ask(_SLICES, ("painted", "all"))
        if not slices:
            return ["--slices painted", "--slices all"] if manifest.version > 1 and unsaid else []
    if slices:
        manifest.version, manifest.slices = VERSION, "all" if slices == "all" else "painted"
    blocks = [name for name in unsaid if contents[name].block]
    if manifest.slices == "painted" and (blocks or answers.axis):
        question = (
            f"The paint in {abridged(blocks)} is a solid block, which does not show in which view it was drawn.\n"
            "Along which axis of the file do its slices lie? For most scans, k is the view that they were taken in"
        )
        if not (axis := answers.axis or answers.ask(question, AXES)):
            notes.append(question.partition("\n")[0])
            return [f"--axis {axis}" for axis in reversed(AXES)]
        manifest.slices = {next(name for name in AXES if name == axis): "painted"}
    if slices:
        notes.append(
            "Every slice of a mask counts as outlined."
            if slices == "all"
            else "Only the slices that hold paint count as outlined."
        )
    if manifest.slices == "all" and (painted := [name for name in unsaid if contents[name].painted]):
        notes.append(
            f"{counted(len(painted), 'mask')} seem painted on a few slices only, and would teach that the others are "
            f"empty: {abridged(painted)}. If that is so, run this again with --update --slices painted."
        )
    solid = [name for name in unsaid if entries[name].mask and contents[name].solid]
    if manifest.slices not in (None, "all") and solid:
        notes.append(
            f"These masks are painted on a run of neighbouring slices, which all count: {abridged(solid)}. "
            "If one began as a model's prediction, run this again with --update --corrections and the folder that "
            "predict wrote."
        )
    return []
