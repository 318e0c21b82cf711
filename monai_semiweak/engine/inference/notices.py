"""What a user is told about a model's labels."""

from monai_semiweak.engine.plan import Plan
from monai_semiweak.log import logger


def post_processing(plan: Plan) -> str:
    """What is done to the network's predictions, if anything."""
    steps = []
    if plan.spatial_dims == 2 and plan.inference.neighbour_weight:
        steps.append("blended with neighbouring slices, except for structures that the network is sure of")
    if names := [plan.classes.names[label] for label in plan.inference.one_piece]:
        steps.append(f"cleared of small, separate pieces of {', '.join(names)}")
    return ", and ".join(steps)


def say_failures(plan: Plan) -> None:
    if plan.failures:
        logger.warning("\n- ".join(["Warning: part of this model's training failed.", *plan.failures]))
