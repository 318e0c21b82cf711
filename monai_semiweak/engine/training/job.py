"""Everything that is checked and decided before a run's folder is touched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from monai_semiweak.annotations import Kind
from monai_semiweak.data.checks import NO_BACKGROUND, NOTHING_TO_START_FROM, check_dataset
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.splits import split_by_patient
from monai_semiweak.engine.inference.loading import load_network, load_plan
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.planning.encoders import affordable_cases
from monai_semiweak.engine.planning.fingerprint import Fingerprint, fingerprint
from monai_semiweak.engine.planning.summary import remarks
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training.fine_tuning import check_channel_order
from monai_semiweak.engine.training.outlining import Outlining, outline, with_outlining
from monai_semiweak.engine.training.request import Request
from monai_semiweak.engine.weights import Weights, weights_of
from monai_semiweak.errors import InputError
from monai_semiweak.log import counted
from monai_semiweak.networks import Encoder


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        test: the cases that are scored once, at the end.
        summary: what will be learned from, in a few lines.
        initial_weights: those of `--init`.
        fingerprints: of the training cases, by name. Like `dataset`, they know only the expert's annotation.
        outlining: the model-labelled masks that boxes and points became.
    """

    plan: Plan
    dataset: Dataset
    test: Sequence[Case]
    summary: str
    initial_weights: Weights | None
    fingerprints: Mapping[str, Fingerprint]
    encoder: Encoder | None = None
    outlining: Outlining | None = None

    @property
    def training(self) -> Sequence[Case]:
        """The cases with their model-labelled outlines, which are for learning from and nothing else."""
        cases = self.dataset.cases
        return [self.outlining.outlines.case(case) for case in cases] if self.outlining else cases

    @property
    def in_pixels(self) -> bool:
        """Whether no training scan has a spacing."""
        return all(case.traits.in_pixels for case in self.fingerprints.values())


def prepare_job(
    dataset: Dataset,
    test: Sequence[Case],
    request: Request,
    plan: Plan | None,
    device: torch.device,
    resumed: RunFolder | None = None,
) -> Job:
    """Check the data, set patients aside, and make a plan unless there is one."""
    checked = check_dataset(dataset, fingerprint)
    dataset, held_out = _split(dataset, checked.descriptions, plan.model_dump() if plan else request.settings)
    fingerprints = [checked.descriptions[case.name] for case in dataset.cases]
    kinds = frozenset().union(*(case.kinds for case in fingerprints))
    folds = plan.folds if plan else request.folds
    if folds and len({case.patient for case, own in zip(dataset.cases, fingerprints) if Kind.MASK in own.kinds}) < 2:
        raise InputError("cross-validation needs masks or slices of two patients or more; leave out --folds")
    outlining = outline(dataset, fingerprints, request, plan, resumed, device)
    if not outlining and not kinds & {Kind.MASK, Kind.BOX}:
        raise InputError(NOTHING_TO_START_FROM)
    if not outlining and checked.needs_outlines:
        raise InputError(NO_BACKGROUND)
    if not plan:
        plan = request.new_plan(
            dataset, outlining.fingerprints(dataset, fingerprints) if outlining else fingerprints, device
        )
    _check_fit(plan, dataset)
    plan = with_outlining(plan, outlining, fingerprints)
    if plan.spatial_dims == 3 and all(min(case.shape) == 1 for case in fingerprints):
        raise InputError("the plan is for volumes, but every case is a single slice; train a 2D model")
    plan = plan.changed({"channels": dataset.channels})

    test, lines = (*test, *held_out), [checked.summary, *checked.warnings]
    if plan.inference.find_one_piece and plan.inference.one_piece:
        plan = plan.changed({"inference": {"one_piece": ()}})
        lines.append("inference.one_piece is emptied, so no piece is removed. Set find_one_piece to false to keep it.")
    for purpose, cases in {"for validation": dataset.validation, "for the final score": test}.items():
        lines += [f"Not trained on: {len(cases)} case(s) {purpose}."] if cases else []
    if request.init and (test or dataset.validation or plan.folds):
        lines.append("Any score is too high if the --init bundle was trained on the patients who are scored.")
    weights = _weights_that_fit(request.init, plan) if request.init else None
    by_name = {case.name: found for case, found in zip(dataset.cases, fingerprints)}
    if len(kept := affordable_cases(plan, by_name, device)) < len(by_name):
        left_out = counted(len(by_name) - len(kept), "unlabelled scan")
        lines.append(f"The budget leaves no time for the encoder to read {left_out}, which a longer run would use.")
        dataset = replace(dataset, cases=tuple(case for case in dataset.cases if case.name in kept))
    lines += [outlining.summary(dataset)] if outlining else []
    return Job(
        plan, dataset, test, "\n".join([*lines, *remarks(plan, fingerprints)]), weights, by_name, outlining=outlining
    )


def _split(dataset: Dataset, found: Mapping[str, Fingerprint], settings: Mapping) -> tuple[Dataset, tuple[Case, ...]]:
    """Only cases with masks or slices can be scored. A patient who is set aside takes their other cases along."""
    drawn = replace(dataset, cases=tuple(case for case in dataset.cases if Kind.MASK in found[case.name].kinds))
    validation, holdout, seed = (settings.get(name, 0) for name in ("validation_share", "holdout_share", "seed"))
    if (validation or holdout) and not drawn.cases:
        raise InputError("only masks and annotated slices can be scored, and the data has none to hold out")
    drawn, held_out = split_by_patient(drawn, validation=validation, test=holdout, seed=seed)
    aside = {case.patient for case in (*drawn.validation, *held_out)}
    training = sorted((case for case in dataset.cases if case.patient not in aside), key=lambda case: case.name)
    return replace(drawn, cases=tuple(training)), held_out


def _check_fit(plan: Plan, dataset: Dataset) -> None:
    if (plan.classes, len(plan.channels)) != (dataset.classes, len(dataset.channels)):
        wanted, given = (dict(zip(classes.names, classes.values)) for classes in (plan.classes, dataset.classes))
        raise InputError(
            f"the plan is for classes {wanted} and channels {plan.channels}, but the data has {given} and "
            f"{dataset.channels}. Start a new run; --init takes over the weights"
        )
    check_channel_order(plan.channels, dataset.channels)


def _weights_that_fit(bundle: Path, plan: Plan) -> Weights:
    """All of a bundle's weights, but its head only for the same classes."""
    source = load_plan(bundle)
    check_channel_order(source.channels, plan.channels)
    body, wanted = (
        (one.network.model_dump(exclude={"head"}), one.input_shape[0], one.encoder) for one in (source, plan)
    )
    if body != wanted:
        raise InputError(f"{bundle} has another network than the plan's, so --init cannot take its weights")
    weights = weights_of(load_network(bundle))
    if (source.classes.names, source.network.head) == (plan.classes.names, plan.network.head):
        return weights
    shapes = {name: value.shape for name, value in plan.build_network().state_dict().items()}
    return {
        name: one for name, one in weights.items() if one.shape == shapes.get(name) and not name.startswith("head.")
    }
