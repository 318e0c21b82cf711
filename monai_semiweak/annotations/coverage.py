from collections.abc import Sequence

from monai_semiweak.annotations.annotation import Kind, Presence
from monai_semiweak.annotations.region import Region


def regions_of(presences: Sequence[Presence], kind: Kind) -> list[Region]:
    """Where annotation of this kind was given. An image-level label that boxes or points merely imply is left out."""
    own = dict.fromkeys(presence.region for presence in presences if presence.kind is kind)
    stronger = [other.region for other in presences if other.kind is not Kind.IMAGE] if kind is Kind.IMAGE else []
    return [region for region in own if not any(other in region for other in stronger)]
