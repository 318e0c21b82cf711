"""What training finds out and stores beside the plan. It is shared with the model, so it never names a case."""

from pathlib import Path
from typing import ClassVar, Self

from monai_semiweak.atomic import write_text
from monai_semiweak.settings import Settings


class BundleFile(Settings):
    """`PATH` lies within the bundle."""

    PATH: ClassVar[str]

    @classmethod
    def load(cls, bundle: Path | str) -> Self | None:
        """None where the bundle has none."""
        path = Path(bundle, cls.PATH)
        return cls.parse(path.read_bytes(), path) if path.is_file() else None

    def save(self, bundle: Path | str) -> None:
        write_text(Path(bundle, self.PATH), self.model_dump_json(indent=2) + "\n")
