"""Pictures of interleaved bytes as planes of floats."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanner import _native

_RGB, _BGR, _GRAY, _RGBA, _BGRA = range(1, 6)
_CHANNELS = {_RGB: 3, _BGR: 3, _GRAY: 1, _RGBA: 4, _BGRA: 4}
_NAMES = {"RGB": _RGB, "BGR": _BGR, "GRAY": _GRAY, "RGBA": _RGBA, "BGRA": _BGRA}
_BLUE_FIRST = (_BGR, _BGRA)
_SHIFT, _MASK = 16, 0xFFFF

PixelType = IntEnum(  # type: ignore[misc]
    "PixelType",
    {
        "PIXEL_CONVERT_SHIFT": _SHIFT,
        "PIXEL_FORMAT_MASK": _MASK,
        "PIXEL_CONVERT_MASK": _MASK << _SHIFT,
    }
    | {f"PIXEL_{name}": code for name, code in _NAMES.items()}
    | {
        f"PIXEL_{given}2{wanted}": _NAMES[given] | _NAMES[wanted] << _SHIFT
        for given in _NAMES
        for wanted in _NAMES
        if given != wanted
    },
    module=__name__,
)


def to_planes(
    picture: Any,
    kind: int,
    size: tuple[int, int],
    stride: int | None,
    region: Sequence[int],
    new_size: Sequence[int],
) -> NDArray[np.float32] | None:
    """Convert and resize a region (x, y, width, height) of a picture.

    Returns
    -------
    ndarray or None
        [channels, height, width]; None if the kind is unknown or the region lies outside.
    """
    wanted, given = divmod(int(kind), 1 << _SHIFT)
    wanted = wanted or given
    x, y, width, height = region
    inside = 0 <= x < x + width <= size[0] and 0 <= y < y + height <= size[1]
    if given not in _CHANNELS or wanted not in _CHANNELS or not inside:
        return None
    channels, new_channels = _CHANNELS[given], _CHANNELS[wanted]
    pixels = picture if isinstance(picture, np.ndarray) else np.asarray(memoryview(picture))
    if pixels.itemsize != 1:
        raise TypeError(f"expected pixels of one byte for each channel, found {pixels.dtype}")
    # A view with a stride of its own is made dense below, so that stride no longer applies.
    if stride is None or not pixels.flags.c_contiguous:
        stride = size[0] * channels
    pixels = pixels.ravel()[y * stride + x * channels :]

    planes = np.empty((max(min(channels, 3), new_channels), new_size[1], new_size[0]), np.float32)
    reverses = (given in _BLUE_FIRST) != (wanted in _BLUE_FIRST)
    _native.split_channels(
        pixels, width, height, stride, channels, reverses, new_channels == 4, planes, *new_size
    )
    if new_channels == 1 < channels:
        _native.make_grey(planes)
    if channels == 1 < new_channels:
        planes[1:3] = planes[0]
    if channels < new_channels == 4:
        planes[3] = 255
    return planes[:new_channels]
