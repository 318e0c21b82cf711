"""The things that a plan can name. A name is only ever looked up, never imported, so a plan runs no code."""

from collections.abc import Callable, Mapping
from importlib.metadata import EntryPoint, EntryPoints, entry_points

from monai_semiweak.errors import InputError


class Registry[Builder: Callable](dict[str, Builder]):
    """An installed package adds to it by an entry point in the group `monai_semiweak.KINDs`.

    `deferred` are written as entry points are, and likewise imported only once they are asked for.
    """

    def __init__(self, kind: str, builders: Mapping[str, Builder], deferred: Mapping[str, str] | None = None) -> None:
        super().__init__(builders)
        self.kind, self.group = kind, f"monai_semiweak.{kind}s"
        self.deferred = [EntryPoint(name, path, self.group) for name, path in (deferred or {}).items()]

    def __missing__(self, name: str) -> Builder:
        for plugin in self._entry_points().select(name=name):
            return self.setdefault(name, plugin.load())
        if "." in name:
            raise InputError(
                f"the {self.kind} {name} needs code, and semiweak runs none from a bundle. If you trust the bundle, "
                "use `python -m monai.bundle run` with its configs/inference.json or configs/train.json"
            )
        choices = ", ".join(sorted({*self, *self._entry_points().names}))
        raise InputError(f"unknown {self.kind} {name!r}; choose from {choices}, or install the package that adds it")

    def register(self, builder: Builder) -> str:
        """The builder's name. Unless it has one already, that is its import path, known in this process only."""
        known = {plugin.name: plugin.load() for plugin in self._entry_points()} | self
        name = next((name for name, other in known.items() if other is builder), import_path(builder))
        self[name] = builder
        return name

    def _entry_points(self) -> EntryPoints:
        return EntryPoints([*self.deferred, *entry_points(group=self.group)])


def import_path(builder: Callable) -> str:
    return f"{builder.__module__}.{builder.__qualname__}"
