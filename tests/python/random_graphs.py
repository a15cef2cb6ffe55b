"""Grows random ONNX graphs of odd sizes, with shared weights and values that are read twice.

Every step is continuous and keeps its values near 1, so that rounding cannot grow into a
difference that a test would take for a fault.
"""

import math

import numpy as np

import lanner
from graphs import Graph
from support import noise, onnx_model
from test_passes import ACTIVATIONS

CHANNELS = [1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 24, 32, 33, 40, 48, 65]
SIDES = [1, 2, 3, 4, 5, 6, 7, 9, 11, 13, 16, 17, 23]
MOST_ELEMENTS = 40_000


class RandomGraph(Graph):
    """Knows the reference's result for each step, and so its shape. `random` makes the choices."""

    def __init__(self, random, specials=()):
        super().__init__()
        self.random, self.specials, self.arrays, self.shelf = random, specials, {}, {}
        # Equal sizes let a wrong axis pass the shape rules, so that only the numbers can tell.
        self.side = self.pick(None, None, None, 5)
        rank = self.pick(4, 4, 4, 4, 4, 3, 3, 2, 5)
        sides = [
            self.side or self.pick(*SIDES[: 7 if rank == 5 else None]) for _ in range(rank - 2)
        ]
        self.steps = [self.fresh(self.pick(1, 1, 1, 2), self.channels(), *sides)]
        for _ in range(random.randint(1, 12)):
            self.grow()
        self.returned = [name for name in self.steps[1:-1] if self.pick(*[False] * 5, True)]
        self.returned.append(self.Identity(self.steps[-1]))
        self.source = self.bytes(*self.returned)

    def pick(self, *choices):
        return self.random.choice(choices)

    def channels(self):
        return self.side or self.pick(*CHANNELS)

    def fresh(self, *shape):
        """A new input, in which an element or two may be special."""
        name = self.input(*shape)
        data = self.arrays[name] = self.feeds[name]
        for _ in range(self.pick(1, 0, 2) if self.specials else 0):
            data.flat[self.random.randrange(data.size)] = self.pick(*self.specials)
        return name

    def shared(self, *shape, depth=1):
        """Weights, often those that an earlier step has."""
        if (shape, depth) not in self.shelf or self.pick(False, True):
            data = noise(*shape, seed=len(self.constants)) / np.float32(math.sqrt(depth))
            self.shelf[shape, depth] = self.constant(data)
        return self.shelf[shape, depth]

    def like(self, shape):
        """A value that broadcasts to the shape: an earlier one, an input or a constant."""
        earlier = [name for name in self.steps if self.arrays[name].shape == tuple(shape)]
        part = [self.pick(size, 1) for size in shape][self.random.randint(0, len(shape)) :]
        per_channel = [shape[1]] + [1] * (len(shape) - 2) if len(shape) > 1 else []
        kind = self.pick(0, 0, 1, 1, 2, 3, 4)
        if kind == 0 and earlier:
            return self.pick(*earlier)
        if kind in (0, 4):
            return self.fresh(*self.pick(shape, part))
        return self.shared(*{1: per_channel, 2: part, 3: shape[-1:]}[kind])

    def grow(self):
        first = len(self.nodes)
        x = self.steps[max(len(self.steps) - self.pick(1, 1, 1, 1, 2, 3), 0)]
        shape = self.arrays[x].shape
        y = self.pick(*(step for step, ranks in STEPS if len(shape) in ranks))(self, x, shape)
        result = self.evaluate(first, y)
        largest = np.abs(result[np.isfinite(result)]).max(initial=0)
        if not 0 < result.size <= MOST_ELEMENTS or not 0 < result.ndim <= 5:
            del self.nodes[first:]
            return
        if largest > 8:
            y = self.Div(y, float(largest / 4))
            result = self.evaluate(first, y)
        self.arrays[y] = result
        self.steps.append(y)

    def evaluate(self, first, output):
        read = {name for each in self.nodes[first:] for name in each.input}
        known = {name: array for name, array in self.arrays.items() if name in read}
        constants = {name: array for name, array in self.constants.items() if name in read}
        source = onnx_model(self.nodes[first:], known, constants, outputs=[output])
        return lanner.load(source, reference=True).run(known)[output]


def window(g, sides, *, widest_padding=None, dilates=True):
    """Attributes of a window that fits these sides."""
    same = g.pick(3, 1, 3, 1, 5, 2, 7, None)
    kernel = [same or g.pick(1, 2, 3, 4) for _ in sides]
    dilation = g.pick(1, 1, 1, 2) if dilates else 1
    stride = g.pick(1, 1, 1, 2, 2, 3)
    usual, before, after = g.pick(True, True, False), [], []
    for side, taps in zip(sides, kernel, strict=True):
        extent = (taps - 1) * dilation + 1
        most = taps - 1 if widest_padding is None else widest_padding
        ends = [min(extent // 2, most) if usual else g.random.randint(0, most) for _ in range(2)]
        if side + sum(ends) < extent:
            return {"kernel_shape": [1] * len(sides)}
        before.append(ends[0])
        after.append(ends[1])
    attributes = {"kernel_shape": kernel, "strides": [stride] * len(sides), "pads": before + after}
    return attributes | ({"dilations": [dilation] * len(sides)} if dilation > 1 else {})


def grouping(g, channels):
    """The groups, and the outputs of each."""
    divisors = [count for count in range(1, channels + 1) if channels % count == 0]
    groups = g.pick(1, 1, 1, channels, channels, g.pick(*divisors))
    return groups, g.pick(channels // groups, g.channels() if groups == 1 else g.pick(1, 2, 3))


def bias(g, count):
    return [g.shared(count)] * g.pick(1, 0)


def convolution(g, x, shape):
    attributes, (groups, outputs) = window(g, shape[2:], widest_padding=3), grouping(g, shape[1])
    sizes = [groups * outputs, shape[1] // groups, *attributes["kernel_shape"]]
    weights = g.shared(*sizes, depth=math.prod(sizes[1:]))
    return g.Conv(x, weights, *bias(g, sizes[0]), group=groups, **attributes)


def deconvolution(g, x, shape):
    groups, outputs = grouping(g, shape[1])
    taps, stride, count = g.pick(2, 3, 4, 1), g.pick(2, 1, 3), len(shape) - 2
    weights = g.shared(shape[1], outputs, *[taps] * count, depth=shape[1] // groups * taps)
    return g.ConvTranspose(
        x,
        weights,
        *bias(g, groups * outputs),
        group=groups,
        strides=[stride] * count,
        pads=[g.random.randint(0, (taps - 1) // 2) for _ in range(2 * count)],
        output_padding=[g.random.randrange(stride)] * count,
    )


def pooling(g, x, shape):
    attributes = window(g, shape[2:], dilates=False)
    # Before opset 22, ONNX's shape inference counts a last window that starts in the padding.
    count, stride = len(shape) - 2, attributes.get("strides", [1])[0]
    ends = zip(attributes["kernel_shape"], attributes.get("pads", [0] * 6)[count:], strict=False)
    attributes["ceil_mode"] = g.pick(0, 1) * all(stride + after <= taps for taps, after in ends)
    if g.pick(True, False):
        return g.MaxPool(x, **attributes)
    return g.AveragePool(x, count_include_pad=g.pick(0, 1), **attributes)


def dense(g, x, shape):
    outputs = g.pick(shape[-1], g.channels())
    return g.MatMul(x, g.shared(shape[-1], outputs, depth=shape[-1]))


def classifier(g, x, shape):
    outputs, depth, transposed = g.channels(), math.prod(shape[1:]), g.pick(1, 0)
    weights = g.shared(*(depth, outputs)[:: -1 if transposed else 1], depth=depth)
    return g.Gemm(
        g.Flatten(x), weights, *bias(g, outputs), transB=transposed, alpha=g.pick(1.0, 0.5)
    )


def swap_last(g, x, rank):
    return g.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2])


def whole_like(g, shape):
    return g.Expand(g.like(shape), list(shape))


def product(g, x, shape):
    return g.Div(g.MatMul(x, swap_last(g, whole_like(g, shape), len(shape))), float(shape[-1]))


def attention(g, x, shape):
    scores = product(g, x, shape)
    square = [*shape[:-1], shape[-2]]
    style = g.pick("plain", "added", "causal")
    if style == "added":
        scores = g.Add(scores, g.like(square))
    if style == "causal":
        scores = g.Where(np.tri(shape[-2], dtype=bool), scores, float(np.finfo(np.float32).min))
    return g.MatMul(g.Softmax(scores), g.pick(x, whole_like(g, shape)))


def arithmetic(g, x, shape):
    operator = getattr(g, g.pick("Add", "Add", "Add", "Mul", "Mul", "Sub", "Max", "Min"))
    return operator(*(x, g.like(shape))[:: g.pick(1, -1)])


def activation(g, x, shape):
    plain = ["Relu"] * 6 + ["Sigmoid", "Tanh", "Abs", "Neg", "Elu", "LeakyRelu", "Erf", "Sin"]
    name = g.pick(*plain, *ACTIVATIONS)
    return ACTIVATIONS[name](g, x) if name in ACTIVATIONS else getattr(g, name)(x)


def batch_norm(g, x, shape):
    variance = np.abs(noise(shape[1])) + np.float32(0.5)
    return g.BatchNormalization(x, *(g.shared(shape[1]) for _ in range(3)), variance)


def layer_norm(g, x, shape):
    axis = g.pick(-1, -1, -min(2, len(shape)))
    scale, shift = (g.shared(*shape[axis:]) for _ in range(2))
    if g.pick(True, False):
        return g.LayerNormalization(x, scale, shift, axis=axis, epsilon=0.5)
    axes = list(range(axis, 0))
    x = g.pick(x, g.Sub(x, g.ReduceMean(x, axes=axes)))
    spread = g.Add(g.ReduceMean(g.Pow(x, 2.0), axes=axes), 0.5)
    return g.Add(g.Mul(g.Div(x, g.Sqrt(spread)), scale), shift)


def instance_norm(g, x, shape):
    return g.InstanceNormalization(x, g.shared(shape[1]), g.shared(shape[1]), epsilon=0.5)


def excite(g, x, shape):
    weights = g.shared(shape[1], shape[1], *[1] * (len(shape) - 2), depth=shape[1])
    return g.Mul(x, g.HardSigmoid(g.Conv(g.GlobalAveragePool(x), weights)))


def any_axis(g, shape):
    return g.pick(min(1, len(shape) - 1), g.random.randrange(len(shape)))


def reduction(g, x, shape):
    axes = sorted({any_axis(g, shape) for _ in range(2)})
    reduce = getattr(g, g.pick("ReduceMean", "ReduceMax", "ReduceMin"))
    return g.pick(g.Add(x, reduce(x, axes=axes)), reduce(x, axes=axes, keepdims=g.pick(1, 0)))


def softmax(g, x, shape):
    return getattr(g, g.pick("Softmax", "LogSoftmax"))(x, axis=any_axis(g, shape))


def concatenation(g, x, shape):
    axis = any_axis(g, shape)

    def rest(sizes):
        return sizes[:axis], sizes[axis + 1 :], len(sizes)

    fitting = [name for name in g.steps if rest(g.arrays[name].shape) == rest(shape)]
    others = [g.pick(*fitting, g.shared(*shape)) for _ in range(g.pick(1, 1, 2))]
    return g.Concat(*[x, *others][:: g.pick(1, -1)], axis=axis)


def piece(g, x, shape):
    axis = any_axis(g, shape)
    start, last = sorted(g.random.randrange(shape[axis]) for _ in range(2))
    step = g.pick(1, 1, 1, 2, -1)
    ends = [start, last + 1] if step > 0 else [last, start - 1 - shape[axis]]
    return g.Slice(x, ends[:1], ends[1:], [axis], [step])


def gather(g, x, shape):
    axis = any_axis(g, shape)
    indices = [g.random.randrange(-shape[axis], shape[axis]) for _ in range(g.pick(1, 3, 5))]
    return g.Gather(x, g.pick(indices, indices[0]), axis=axis)


def padding(g, x, shape):
    mode = g.pick("constant", "constant", "edge", "reflect")
    first = g.pick(2, 2, 1, 0)
    most = [
        min(2, size - 1 if mode == "reflect" else 2) * (i >= first) for i, size in enumerate(shape)
    ]
    fill = [0.5] if mode == "constant" and g.pick(False, False, True) else []
    return g.Pad(x, [g.random.randint(0, size) for size in most * 2], *fill, mode=mode)


def transposition(g, x, shape):
    first = g.pick(1, 1, 0)
    return g.Transpose(
        x, perm=[*range(first), *g.random.sample(range(first, len(shape)), len(shape) - first)]
    )


def reshaping(g, x, shape):
    axis = any_axis(g, shape)
    factor = g.pick(*(count for count in range(1, shape[axis] + 1) if shape[axis] % count == 0))
    middle = g.pick([factor, -1], [-1])
    return g.Reshape(x, [*shape[:axis], *middle, *shape[axis + 3 - len(middle) :]])


def shuffle(g, x, shape):
    groups = g.pick(*(count for count in (2, 3, 4, 1) if shape[1] % count == 0))
    apart = g.Reshape(x, [shape[0], groups, -1, *shape[2:]])
    return g.Reshape(g.Transpose(apart, perm=[0, 2, 1, 3, 4]), list(shape))


def resizing(g, x, shape):
    sizes = [g.pick(2 * side, g.pick(*SIDES)) for side in shape[2:]]
    return g.Resize(x, "", "", [*shape[:2], *sizes], mode=g.pick("nearest", "linear"))


def blocks(g, x, shape):
    if shape[1] % 4 == 0:
        return g.DepthToSpace(x, blocksize=2, mode=g.pick("CRD", "DCR"))
    return g.SpaceToDepth(x, blocksize=2 - (shape[2] % 2 | shape[3] % 2))


ANY, MATRICES, IMAGES = range(1, 6), range(2, 6), range(3, 6)
# Each step with the ranks that it takes. The commoner stand several times.
STEPS = [
    *[(convolution, IMAGES)] * 10,
    *[(activation, ANY), (arithmetic, ANY)] * 5,
    *[(concatenation, ANY), (piece, ANY), (dense, ANY), (pooling, IMAGES)] * 2,
    *[(transposition, MATRICES), (reshaping, ANY), (batch_norm, MATRICES)] * 2,
    *((step, IMAGES) for step in (deconvolution, instance_norm, excite)),
    *((step, MATRICES) for step in (classifier, product, attention)),
    *((step, ANY) for step in (layer_norm, reduction, softmax, gather, padding)),
    *((step, [4]) for step in (shuffle, resizing, blocks, attention)),
]
