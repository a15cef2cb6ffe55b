"""ncnn's tensor, over a NumPy array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lanner import _native
from lanner.ncnn import _pixels

NO_BATCH_AXIS = 233
# A Mat knows only the size of its elements, and shows them as these.
_TYPES: dict[int, np.dtype[Any]] = {1: np.dtype("i1"), 2: np.dtype("f2"), 4: np.dtype("f4")}
_REGION, _TARGET = ("roix", "roiy", "roiw", "roih"), ("target_width", "target_height")
NOTHING = np.empty((1, 0), np.float32)


def _shape_of(sizes: tuple[Any, ...], named: dict[str, Any]) -> tuple[int, ...]:
    """Turn ncnn's sizes, width first, into a NumPy shape."""
    if unknown := named.keys() - {"shape", "w", "h", "d", "c"}:
        raise TypeError(f"unexpected arguments {sorted(unknown)}")
    sizes += tuple(named[name] for name in ("shape", "w", "h", "d", "c") if name in named)
    if len(sizes) == 1 and isinstance(sizes[0], tuple):
        sizes = sizes[0]
    if not 1 <= len(sizes) <= 4:
        raise RuntimeError(f"shape must be 1, 2, 3 or 4 dims, not {len(sizes)}")
    return sizes[::-1]


def _items_of(array: Any, batch_index: int) -> NDArray[Any]:
    """Give an array a batch axis in front. It shares its memory if it is dense."""
    items = np.asarray(array if isinstance(array, np.ndarray) else memoryview(array))
    items = (
        items[None] if batch_index == NO_BATCH_AXIS else np.moveaxis(items, batch_index, 0).copy()
    )
    if not 2 <= items.ndim <= 5:
        raise RuntimeError(f"a Mat has 1 to 4 dims, not {items.ndim - 1}")
    return np.ascontiguousarray(items).view(_TYPES.get(items.itemsize, items.dtype))


def _sort_numbers(
    names: tuple[str, ...], given: tuple[Any, ...], named: dict[str, Any]
) -> list[Any]:
    """Return the stride or None, and then the named numbers.

    In ncnn's overloads, a stride may come before those and an allocator after them.
    """
    if len(given) == len(names) and not named:
        return [None, *given]
    numbers = [number for number in given if isinstance(number, int | np.integer)]
    numbers += [named[name] for name in ("stride", *names) if name in named]
    if len(numbers) - len(names) not in (0, 1):
        raise TypeError(f"expected an optional stride and {names}")
    return [None, *numbers][-len(names) - 1 :]


def _from_planes(planes: NDArray[np.float32] | None) -> "Mat":
    return Mat() if planes is None else wrap(planes[None])


class Mat:
    """A blob of up to four axes, or a batch of them.

    ``Mat()`` is empty. ``Mat(w, h, c)`` and ``Mat((w, h, c))`` hold zeros; fewer sizes and ``w, h,
    d, c`` work too. ``Mat(array)`` and ``Mat(mat)`` share their argument's memory, and
    ``Mat(array, batch_index=0)`` copies a batch. ``np.array(mat)`` has the shape c, h, w.
    """

    __slots__ = ("_items", "allocator")
    PixelType: Any = _pixels.PixelType
    elempack = 1

    def __init__(self, *arguments: Any, batch_index: int = NO_BATCH_AXIS, **named: Any) -> None:
        self._items: NDArray[Any] = NOTHING
        self.allocator = named.pop("allocator", None)
        source = arguments[0] if arguments else named.get("array", named.get("m"))
        if isinstance(source, Mat):
            self._items = source._items
        elif source is not None and not isinstance(source, int | np.integer | tuple):
            self._items = _items_of(source, arguments[1] if arguments[1:] else batch_index)
        elif arguments or named:
            self.create(*arguments, **named)

    def create(
        self,
        *sizes: Any,
        elemsize: int = 4,
        elempack: int = 1,
        n: int = 1,
        allocator: Any = None,
        **named: Any,
    ) -> None:
        """Make room for a blob of these sizes, width first."""
        if elempack != 1:
            raise RuntimeError("packed elements are not supported")
        self._items = np.zeros((n, *_shape_of(sizes, named)), _TYPES.get(elemsize, f"V{elemsize}"))

    def create_like(self, m: "Mat", allocator: Any = None) -> None:
        """Make room for a blob of the same shape."""
        self._items = np.zeros_like(m._items)

    def clone(self, allocator: Any = None) -> "Mat":
        """Return a copy."""
        return wrap(self._items.copy())

    def clone_from(self, mat: "Mat", allocator: Any = None) -> None:
        """Become a copy of another Mat."""
        self._items = mat._items.copy()

    def release(self) -> None:
        """Become empty."""
        self._items = NOTHING

    def fill(self, v: float) -> None:
        """Set every element."""
        self._items.fill(v)

    def reshape(self, *sizes: Any, allocator: Any = None, **named: Any) -> "Mat":
        """Return the same elements under other sizes, or an empty Mat if they do not fit."""
        shape = _shape_of(sizes, named)
        fits = min(shape) > 0 and np.prod(shape) == self.total()
        return wrap(self._items.reshape(-1, *shape)) if fits else Mat()

    def _size(self, axis: int, least_dims: int) -> int:
        return self._items.shape[axis] if self.dims >= least_dims else min(self.dims, 1)

    @property
    def dims(self) -> int:
        """The number of axes; 0 if empty."""
        return self._items.ndim - 1 if self._items.size else 0

    @property
    def w(self) -> int:
        """The width."""
        return self._size(-1, 1)

    @property
    def h(self) -> int:
        """The height."""
        return self._size(-2, 2)

    @property
    def d(self) -> int:
        """The depth."""
        return self._size(2, 4)

    @property
    def c(self) -> int:
        """The number of channels."""
        return self._size(1, 3)

    @property
    def n(self) -> int:
        """The number of blobs in the batch."""
        return len(self._items)

    @property
    def cstep(self) -> int:
        """Elements from one channel to the next. Channels are never padded."""
        return self.w * self.h * self.d

    @property
    def elemsize(self) -> int:
        """Bytes in one element."""
        return self._items.itemsize if self._items.size else 0

    def elembits(self) -> int:
        """Return the bits in one element."""
        return 8 * self.elemsize

    def empty(self) -> bool:
        """Return whether there are no elements."""
        return not self._items.size

    def total(self) -> int:
        """Return the number of elements in one blob."""
        return self.cstep * self.c

    def shape(self) -> "Mat":
        """Return a Mat that has only the same sizes."""
        return wrap(np.broadcast_to(np.float32(0), self._items.shape))

    def _with_dims(self, dims: int) -> NDArray[Any]:
        """View the first blob with axes of size 1 added in front."""
        return self._items[:1].reshape(
            (1,) * (1 + max(dims - self.dims, 0)) + self._items.shape[1:]
        )

    def batch(self, b: int) -> "Mat":
        """Return a view of one blob of the batch."""
        return wrap(self._items[b][None])

    def channel(self, c: int) -> "Mat":
        """Return a view of one channel."""
        return wrap(self._with_dims(3)[:, c] if self.dims > 2 else self._items[:1])

    def depth(self, z: int) -> "Mat":
        """Return a view of one plane of a channel."""
        return wrap(self._items.reshape(1, -1, self.h, self.w)[:, z])

    def row(self, y: int) -> memoryview:
        """Return a view of one row."""
        return memoryview(self._items.reshape(-1, self._items.shape[-1])[y])

    def channel_range(self, c: int, channels: int) -> "Mat":
        """Return a view of some channels."""
        return wrap(self._with_dims(3)[:, c : c + channels])

    def depth_range(self, z: int, depths: int) -> "Mat":
        """Return a view of some planes of a channel."""
        return wrap(self._items.reshape(1, -1, self.h, self.w)[:, z : z + depths])

    def row_range(self, y: int, rows: int) -> "Mat":
        """Return a view of some rows."""
        return wrap(self._items.reshape(1, -1, self.w)[:, y : y + rows])

    def range(self, x: int, n: int) -> "Mat":
        """Return a view of some elements."""
        return wrap(self._items.reshape(1, -1)[:, x : x + n])

    def numpy(self, format: str = "", batch_index: int = NO_BATCH_AXIS) -> NDArray[Any]:
        """Return the elements as an array that shares their memory.

        Parameters
        ----------
        format : str
            How to read them: "i" for int32, "f" for float32, "d" for float64.
        batch_index : int, optional
            Where to put the batch axis. Without it the array is the first blob alone.
        """
        items = self._items.view(format) if format else self._items
        return items[0] if batch_index == NO_BATCH_AXIS else np.moveaxis(items, 0, batch_index)

    def substract_mean_normalize(self, mean: Sequence[float], norm: Sequence[float]) -> None:
        """Replace each x by (x - mean) * norm of its channel. Either list may be empty."""
        shape = self._items.shape
        channels = shape[1] if len(shape) > 3 else 1
        if 0 < len(mean) < channels or 0 < len(norm) < channels or self._items.itemsize != 4:
            raise ValueError(
                f"expected float32 and a mean and norm for each of {channels} channels"
            )
        plane = self._items.size // max(shape[0] * channels, 1)
        _native.normalize_planes(self._items, channels, plane, mean, norm)

    @staticmethod
    def from_pixels(array: Any, type: int, w: int, h: int, *rest: Any, **named: Any) -> "Mat":
        """Convert a picture of bytes. Further argument: [stride]."""
        (stride,) = _sort_numbers((), rest, named)
        return _from_planes(_pixels.to_planes(array, type, (w, h), stride, (0, 0, w, h), (w, h)))

    @staticmethod
    def from_pixels_resize(
        array: Any, type: int, w: int, h: int, *rest: Any, **named: Any
    ) -> "Mat":
        """Resize and convert a picture. Further: [stride,] target_width, target_height."""
        stride, *numbers = _sort_numbers(_TARGET, rest, named)
        return _from_planes(_pixels.to_planes(array, type, (w, h), stride, (0, 0, w, h), numbers))

    @staticmethod
    def from_pixels_roi(array: Any, type: int, w: int, h: int, *rest: Any, **named: Any) -> "Mat":
        """Convert part of a picture. Further: [stride,] roix, roiy, roiw, roih."""
        stride, *numbers = _sort_numbers(_REGION, rest, named)
        return _from_planes(_pixels.to_planes(array, type, (w, h), stride, numbers, numbers[2:]))

    @staticmethod
    def from_pixels_roi_resize(
        array: Any, type: int, w: int, h: int, *rest: Any, **named: Any
    ) -> "Mat":
        """Do as `from_pixels_roi`, and resize to a further target_width and target_height."""
        stride, *numbers = _sort_numbers(_REGION + _TARGET, rest, named)
        return _from_planes(
            _pixels.to_planes(array, type, (w, h), stride, numbers[:4], numbers[4:])
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        blob: NDArray[Any] = self._items[0]
        return blob.astype(dtype or blob.dtype, copy=bool(copy))

    def __buffer__(self, flags: int) -> memoryview:
        return memoryview(self._items[0])

    def __len__(self) -> int:
        return self.w

    def __getitem__(self, i: int) -> float:
        return float(self._items.item(i))

    def __setitem__(self, i: int, v: float) -> None:
        self._items.flat[i] = v

    def __repr__(self) -> str:
        sizes = f"w={self.w} h={self.h} d={self.d} c={self.c} dims={self.dims} n={self.n}"
        return f"<ncnn.Mat {sizes} elemsize={self.elemsize}>\n{self._items[0]}"


def wrap(items: NDArray[Any]) -> Mat:
    """Return a Mat over a dense array whose first axis is the batch."""
    mat = Mat.__new__(Mat)
    mat._items, mat.allocator = items, None
    return mat
