"""ncnn's functions on Mats. Each runs the layer that does its job.

Each has two forms: ``f(src, dst, ...)`` fills `dst`, and ``f(src, ...)`` returns the result.
"""

import functools
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from lanner.ncnn._layer import run_layer
from lanner.ncnn._machine import Option
from lanner.ncnn._mat import Mat


class BorderType(IntEnum):
    """What a border holds."""

    BORDER_CONSTANT = 0
    BORDER_REPLICATE = 1
    BORDER_REFLECT = 2


def _as_function(describe: Callable[..., str]) -> Callable[..., Any]:
    """Make a function of both forms from one that gives a layer's type and parameters."""

    @functools.wraps(describe)
    def function(
        src: Mat, *arguments: Any, dst: Mat | None = None, opt: Option | None = None, **named: Any
    ) -> Mat | None:
        if arguments and isinstance(arguments[0], Mat):
            dst, arguments = arguments[0], arguments[1:]
        if arguments and isinstance(arguments[-1], Option):
            opt, arguments = arguments[-1], arguments[:-1]
        kind, _, parameters = describe(src, *arguments, **named).partition(" ")
        result = Mat() if dst is None else dst
        run_layer(kind, parameters, [src], [result], opt)
        return result if dst is None else None

    return function


@_as_function
def copy_make_border(
    src: Mat, top: int, bottom: int, left: int, right: int, type: int, v: float
) -> str:
    """Add a border of a `BorderType`; a constant one holds `v`."""
    return f"Padding 0={top} 1={bottom} 2={left} 3={right} 4={int(type)} 5={float(v)}"


@_as_function
def copy_make_border_3d(
    src: Mat,
    top: int,
    bottom: int,
    left: int,
    right: int,
    front: int,
    behind: int,
    type: int,
    v: float,
) -> str:
    """Add a border along the depth too."""
    sides = f"0={top} 1={bottom} 2={left} 3={right} 7={front} 8={behind}"
    return f"Padding {sides} 4={int(type)} 5={float(v)}"


@_as_function
def copy_cut_border(src: Mat, top: int, bottom: int, left: int, right: int) -> str:
    """Remove a border."""
    return f"Crop 0={left} 1={top} 6={right} 7={bottom} 3=-233 4=-233 14=-233 5=-233"


@_as_function
def resize_nearest(src: Mat, w: int, h: int) -> str:
    """Resize by taking the nearest element."""
    return f"Interp 0=1 3={h} 4={w}"


@_as_function
def resize_bilinear(src: Mat, w: int, h: int) -> str:
    """Resize bilinearly."""
    return f"Interp 0=2 3={h} 4={w}"


@_as_function
def resize_bicubic(src: Mat, w: int, h: int) -> str:
    """Resize bicubically."""
    return f"Interp 0=3 3={h} 4={w}"


@_as_function
def flatten(src: Mat) -> str:
    """Put all elements in one row."""
    return "Flatten"
