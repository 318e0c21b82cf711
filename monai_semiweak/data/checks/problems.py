"""One pass over a dataset that finds every problem before training starts."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tqdm import tqdm

from monai_semiweak.annotations import Annotation, Kind, Note
from monai_semiweak.data.checks.annotation_count import Tally, summarise
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.layouts.listing import abridged, holds_few_values
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.log import counted

_THREADS = 4  # each holds one case in memory
_NO_SCAN = "These images hold so few values that they may be masks. If so, put the word mask in their names"
NOTHING_TO_START_FROM = (
    "No training case has a mask, annotated slice, scribble or box. Image-level labels are learned from only beside "
    "one of those, and so are points, unless the promptable model turns them into outlines: see docs/prompting.md."
)
NO_BACKGROUND = (
    "Only structures are annotated, so a model would find them everywhere: the background needs marks too. "
    "Add background scribbles (see scribble_background) or points, a whole slice, or an image with no structure."
)


@dataclass(frozen=True)
class Checked[T]:
    """`descriptions` holds what `describe` made of each case, validation cases included, by name.

    `needs_outlines` says that only the outlines of exhaustive points would show the background.
    """

    descriptions: dict[str, T]
    summary: str
    warnings: list[str]
    needs_outlines: bool


def check_dataset[T](dataset: Dataset, describe: Callable[[Case, Scan, Annotation], T] | None = None) -> Checked[T]:
    """Load each case once, and raise one `InputError` that lists every problem. `describe` runs in several threads."""
    cases = (*dataset.cases, *dataset.validation)
    tallies: dict[str, Tally] = {}
    descriptions: dict[str, T] = {}
    notes: dict[str, tuple[Note, ...]] = {}

    def inspect(case: Case) -> str | None:
        try:
            scan, annotation = case.load()
            _check_fit(scan, annotation, dataset)
            if describe:
                descriptions[case.name] = describe(case, scan, annotation)
        except (InputError, OSError) as error:
            return f"{case.name}: {error}"
        tallies[case.name], notes[case.name] = Tally.of(annotation), annotation.notes
        if not tallies[case.name].annotated and scan.source and holds_few_values(scan.voxels[0]):
            notes[case.name] += (Note(_NO_SCAN),)
        return None

    with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
        found = tqdm(pool.map(inspect, cases), "Checking", len(cases), leave=False, unit="case", disable=None)
        problems = [problem for problem in found if problem]
    # A case that failed to load may hold what seems to be lacking.
    training = [tallies[case.name] for case in dataset.cases if case.name in tallies]
    if len(training) == len(dataset.cases):
        problems += _unlearnable(dataset, training)
    problems += _split_problems(dataset, tallies)
    said = _said_once({case.name: notes[case.name] for case in cases if case.name in notes})
    if problems:  # if every case was read, how it was understood may be the cause
        raise InputError("\n".join([_listed(problems), *said * (len(tallies) == len(cases)), *dataset.unused]))
    in_order = {case.name: descriptions[case.name] for case in cases if describe}
    warnings = [*said, *_warnings(dataset, training), *dataset.unused]
    needs_outlines = not _teaches_background(dataset, training, outlined=False)
    return Checked(in_order, summarise(dataset, training), warnings, needs_outlines)


def _said_once(notes: Mapping[str, Sequence[Note]]) -> list[str]:
    cases = defaultdict(list)
    for name, own in notes.items():
        for text, detail in own:
            cases[text].append(f"{name} ({detail})" if detail else name)
    sentences = ((*text.partition(". "), abridged(names, 10)) for text, names in cases.items())
    return [f"{first}: {names}.{f' {rest}.' if rest else ''}" for first, _, rest, names in sentences]


def _check_fit(scan: Scan, annotation: Annotation, dataset: Dataset) -> None:
    """Files are checked as they are read. This is for cases that were built in Python."""
    if scan.voxels.ndim != 4 or len(scan.voxels) != len(dataset.channels):
        raise InputError(f"its voxels have shape {scan.voxels.shape}, not ({len(dataset.channels)} channels, i, j, k)")
    if annotation.shape != scan.shape:
        raise InputError(f"its annotation has shape {annotation.shape}, but its image has {scan.shape}")
    if annotation.num_classes != len(dataset.classes):
        raise InputError(f"its annotation has {annotation.num_classes} classes, not {len(dataset.classes)}")
    if scan.source is None and not float("-inf") < scan.voxels.min() <= scan.voxels.max() < float("inf"):
        raise InputError("its image has NaN or infinite voxels. Replace them.")


def _unlearnable(dataset: Dataset, tallies: Sequence[Tally]) -> Iterator[str]:
    if not any(tally.annotated for tally in tallies):
        yield "No training case has any annotation. Outline a few slices, and save each mask beside its scan."
    elif not any(tally.shows(label) for tally in tallies for label in dataset.classes.foreground):
        yield "No training case shows a structure: all that is annotated is background. Annotate where the classes are."
    elif not _teaches_background(dataset, tallies, outlined=True):
        yield (
            f"{NO_BACKGROUND}\nIf every structure has its box, run semiweak draft FOLDER --update --boxes all, which "
            "sets exhaustive_boxes. If every one has its point, set exhaustive_points in the manifest."
        )


def _teaches_background(dataset: Dataset, tallies: Sequence[Tally], *, outlined: bool) -> bool:
    """Each class that is shown must be ruled out somewhere that may be background.

    A class with no masks may be `outlined`, and is then ruled out beyond the outlines of its exhaustive points.
    """

    def clicked(label: int) -> bool:
        return any(label in tally.clicked for tally in tallies) and not any(tally.drawn[label] for tally in tallies)

    return not dataset.classes.background or all(
        any(tally.absent[label] for tally in tallies) or (outlined and clicked(label))
        for label in dataset.classes.foreground
        if any(tally.shows(label) for tally in tallies)
    )


def _split_problems(dataset: Dataset, tallies: dict[str, Tally]) -> Iterator[str]:
    for name, count in Counter(case.name for case in (*dataset.cases, *dataset.validation)).items():
        if count > 1:
            yield f"{name}: {count} cases have this name. Give each its own."
    trained = {case.patient: case.name for case in dataset.cases}
    for case in dataset.validation:
        if case.patient in trained:
            yield (
                f"{case.name}: this validation case shares the patient {case.patient} with {trained[case.patient]}\n"
                "Hold out all of a patient's cases or none. If these are different people, give each case its patient."
            )
        if case.name in tallies and not tallies[case.name].drawn.any():
            yield f"{case.name}: a validation case needs a mask or annotated slices to be scored on"


def _warnings(dataset: Dataset, tallies: Sequence[Tally]) -> Iterator[str]:
    classes = dataset.classes
    marked = {label for tally in tallies for kind, label in tally.presences if kind is not Kind.IMAGE}
    if not any(tally.drawn.any() for tally in tallies) and marked.isdisjoint(classes.foreground):
        yield NOTHING_TO_START_FROM
    for label in classes.foreground:
        if not any(tally.shows(label) for tally in tallies):
            yield f"No training case shows {classes.names[label]!r}, so the model will not learn to find it."
    empty = [case.name for case, t in zip(dataset.cases, tallies) if t.dense and not t.drawn[1:].any()]
    if empty and classes.background:
        yield (
            f"The mask is empty in {counted(len(empty), 'case')}, such as {empty[0]}, which teaches that no "
            "structure is there. If nobody looked at such an image, remove its mask."
        )


def _listed(problems: Sequence[str]) -> str:
    """A message's later lines are its remedy, which is said once for all that share it."""
    by_remedy = defaultdict(list)
    for problem in problems:
        cause, _, remedy = problem.partition("\n")
        by_remedy[remedy].append(cause)
    lines = [f"The data has {counted(len(problems), 'problem')}:"]
    for remedy, causes in by_remedy.items():
        lines += [f"- {cause}" for cause in causes] + [f"  {line}" for line in remedy.splitlines()]
    return "\n".join(lines)
