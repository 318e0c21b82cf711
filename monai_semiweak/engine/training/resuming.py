"""Where a run starts: afresh, or from its checkpoint, under a plan and on data that may have changed since."""

import hashlib

from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training.job import Job
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger


def starting_point(folder: RunFolder, job: Job, resume: bool) -> Checkpoint:
    cases = (*job.dataset.cases, *job.dataset.validation)
    digest = hashlib.sha256(repr([(case.name, case.signature) for case in cases]).encode()).hexdigest()
    patients = {case.patient for case in job.dataset.cases}
    if not folder.checkpoint.is_file():
        if resume:
            logger.info("There is no checkpoint, so the run starts afresh from step 0.")
        return Checkpoint(job.plan, digest, inherited=job.initial_weights, patients=sorted(patients))

    state = continued(Checkpoint.load(folder.checkpoint), job.plan)
    seen = set(state.patients) if state.position.step else set()
    if leaked := (seen - patients) & {case.patient for case in (*job.dataset.validation, *job.test)}:
        raise InputError(
            f"the data or the seed has changed, so this run would be scored on {min(leaked)}, which it has trained on. "
            "Undo the change, or start a new run"
        )
    changed = state.data != digest
    logger.info(
        f"Resuming from step {state.position.step}." + " The data has changed since, and is read anew." * changed
    )
    state.data, state.patients = digest, sorted(seen | patients)
    if changed:
        state.best, state.best_score, state.inherited_fit, state.inherited_score = None, -1.0, [], -1.0
    return state


def continued(state: Checkpoint, plan: Plan) -> Checkpoint:
    """The checkpoint under a plan that may have been edited, or given another budget."""

    def fixed(plan: Plan) -> object:
        begun = [stage.method for stage in plan.stages[: state.position.stage + 1]]
        shares = plan.validation_share, plan.holdout_share
        return plan.network, plan.encoder, plan.preprocessing, plan.optimiser.name, shares, begun

    if [name.casefold() for name in plan.channels] != [name.casefold() for name in state.plan.channels]:
        raise InputError(
            f"this run has the channels {', '.join(state.plan.channels)}, not {', '.join(plan.channels)}. "
            "Undo the change, or start a new run; --init takes over the weights"
        )
    if fixed(plan) != fixed(state.plan):
        raise InputError(
            "the network, encoder, preprocessing, optimiser, splits and begun stages cannot change within a run. "
            "Undo the edit to configs/plan.json, or start a new run with --plan"
        )
    position, old, new = state.position, state.plan.budget, plan.budget
    same_unit = (new.steps is None) == (old.steps is None)
    spent = position.step if new.steps else position.seconds
    if state.finished:
        state.finished = new.total <= max(spent, old.total if same_unit else 0)
    elif new != old and new.total <= spent:
        raise InputError(
            f"this run has already taken {position.step:,} steps in {position.seconds / 60:.2f} min, "
            f"so a budget of {new} leaves it nothing. Give a larger one, or none"
        )
    if not same_unit:
        position.stage_start = None
    state.plan = plan
    return state
