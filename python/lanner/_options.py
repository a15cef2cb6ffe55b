"""The options of a model, checked and put in the form that the C extension reads."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from lanner._convert import Error, as_count, as_dict, as_name, as_path, as_shape

Shape = Sequence[int | None]


@runtime_checkable
class CustomOperator(Protocol):
    """An operator of the caller's own."""

    @property
    def handle(self) -> object:
        """A capsule that holds a `lanner_operator` for as long as this object lives."""


def _as_tuple(names: object) -> tuple[object, ...]:
    if names is None:
        return ()
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `lanner.load`."""

    threads: int | None = None
    precision: str = "fp32"
    device: str = "cpu"
    outputs: Sequence[str] | None = None
    shapes: Mapping[str, Shape] | None = None
    calibration: str | os.PathLike[str] | None = None
    inputs: Sequence[str] | None = None
    operators: Sequence[CustomOperator] = ()
    reference: bool = False
    memory_budget: int | None = None

    def __post_init__(self) -> None:
        # A model keeps its options, so they must not change with the caller's lists.
        for field in ("outputs", "inputs", "operators"):
            object.__setattr__(self, field, _as_tuple(getattr(self, field)))
        if self.calibration is not None:
            table = Path(os.fsdecode(as_path(self.calibration))).absolute()
            object.__setattr__(self, "calibration", table)
        for custom in self.operators:
            if not isinstance(custom, CustomOperator):
                raise Error(f"expected a lanner.Operator, found {custom!r:.80}")
        shapes = {} if self.shapes is None else as_dict(self.shapes)
        object.__setattr__(self, "shapes", {name: as_shape(shapes[name]) for name in shapes})

    def fields(self) -> tuple[object, ...]:
        """Return the options in the order in which load.c reads them."""
        return (
            0 if self.threads is None else as_count(self.threads, "threads", most=2**31 - 1),
            as_name(self.precision),
            as_name(self.device),
            self.reference,
            0 if self.memory_budget is None else as_count(self.memory_budget, "memory_budget"),
            [as_name(name) for name in self.outputs or ()],
            [as_name(name) for name in self.inputs or ()],
            [(as_name(name), shape) for name, shape in (self.shapes or {}).items()],
            [custom.handle for custom in self.operators],
            b"" if self.calibration is None else as_path(self.calibration),
        )
