"""Kernels for size-preserving convolutions on a CPU, in float32, of features stored as H × W × channels.

Wide 3×3 layers use Winograd's F(4×4, 3×3) (Lavin and Gray, CVPR 2016), which takes a quarter of the multiplications and
which PyTorch does not have for CPUs. The three take the same arguments, and compute a range of bands of four rows.
All but `narrow` make a multiple of 16 channels.
"""

import numpy as np

from bcsbench.core.arrays import Array
from bcsbench.kernels.panels import PANEL, ROWS, multiply, store_six
from bcsbench.kernels.simd import (
    LANES,
    Vector,
    aligned,
    exp2,
    filled,
    inlined,
    kernel,
    load,
    maximum,
    round_up,
    store,
    total,
)

BAND = 4
ACTIVATIONS = None, "relu", "leaky_relu", "elu", "silu", "soft"
LINEAR, RELU, LEAKY_RELU, ELU, SILU, SOFT = range(6)
LEAK = 0.1

Finish = tuple[Array, int, Array, Array, bool]
"""The biases, the activation, SOFT's thresholds, what to add (if it is not empty), and whether to add that first."""
NOTHING = np.empty((0, 0, 0), np.float32)

_SPAN, _TILES, _SUMMED_TILES = 6, 2 * ROWS, 24
_LINE_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
FILTER_TRANSFORM = np.kron(_LINE_TRANSFORM, _LINE_TRANSFORM)
_LOG2_E = np.float32(np.log2(np.e))


def transformed(weight: Array) -> Array:
    """Filters of outputs × inputs × 3 × 3 as Winograd's 36 matrices of inputs × outputs."""
    planes: Array = FILTER_TRANSFORM.astype(weight.dtype) @ weight.transpose(2, 3, 1, 0).reshape(9, -1)
    return planes.reshape(-1, weight.shape[1], len(weight))


@inlined
def _six(source: Array, at: int, step: int, first: int, last: int) -> tuple[Vector, ...]:
    """Six vectors a `step` apart. Those outside `first` to `last` are the zero padding, and are not read."""
    zero = filled(0, LANES)
    return (
        load(source, at, LANES) if first <= 0 < last else zero,
        load(source, at + step, LANES) if last > 1 else zero,
        load(source, at + 2 * step, LANES) if last > 2 else zero,
        load(source, at + 3 * step, LANES) if last > 3 else zero,
        load(source, at + 4 * step, LANES) if last > 4 else zero,
        load(source, at + 5 * step, LANES) if last > 5 else zero,
    )


@inlined
def _input_transform(d: tuple[Vector, ...]) -> tuple[Vector, ...]:
    d0, d1, d2, d3, d4, d5 = d
    even, odd, near, far = d4 - d2 * 4, d3 - d1 * 4, d4 - d2, d3 - d1
    return (d0 - d2) * 4 + near, even + odd, even - odd, near + far * 2, near - far * 2, d5 - d3 - far * 4


@inlined
def _transform_output(m: tuple[Vector, ...], target: Array, at: int, step: int) -> None:
    m0, m1, m2, m3, m4, m5 = m
    sum1, difference1, sum2, difference2 = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    store(target, at, m0 + sum1 + sum2)
    store(target, at + step, difference1 + difference2 * 2)
    store(target, at + 2 * step, sum1 + sum2 * 4)
    store(target, at + 3 * step, difference1 + difference2 * 8 + m5)


@inlined
def _output_adjoint(y: tuple[Vector, ...]) -> tuple[Vector, ...]:
    even, odd, far_even, far_odd = y[0] + y[2], y[1] + y[3], y[0] + y[2] * 4, y[1] * 2 + y[3] * 8
    return y[0], even + odd, even - odd, far_even + far_odd, far_even - far_odd, y[3]


@inlined
def _activated(values: Vector, activation: int, thresholds: Array, lane: int) -> Vector:
    if activation == RELU:
        return maximum(values, 0)
    if activation == LINEAR:
        return values
    if activation == SILU:
        return values / (1 + exp2(0 - maximum(0 - maximum(values * -_LOG2_E, -60), -60)))
    if activation == SOFT:
        # sign(x)·max(|x| − t, 0), for the negative thresholds of some released weights too.
        signs = 0 - maximum(0 - maximum(values * np.float32(1e30), -1), -1)
        return signs * maximum(maximum(values, 0 - values) - load(thresholds, lane, LANES), 0)
    if activation == ELU:
        positive = maximum(values, 0)
        return positive + (exp2(maximum((values - positive) * _LOG2_E, -126)) - 1)
    return maximum(values, values * np.float32(LEAK))


@inlined
def _finish(sums: Array, source: int, finish: Finish, out: Array, target: int, pixels: int) -> None:
    """Make the sums of a run of pixels into outputs."""
    biases, activation, thresholds, added, is_first = finish
    for _ in range(pixels):
        for lane in range(0, len(biases), LANES):
            values = load(sums, source, LANES) + load(biases, lane, LANES)
            if added.size and is_first:
                values += load(added, target, LANES)
            values = _activated(values, activation, thresholds, lane)
            store(out, target, values + load(added, target, LANES) if added.size and not is_first else values)
            source += LANES
            target += LANES


@inlined
def _transform_tile(features: Array, tile: tuple[int, int], half: Array, planes: Array, target: int) -> None:
    """Put a tile's 6×6 inputs, transformed, into 36 planes."""
    (height, width, depth), plane = features.shape, planes.shape[1]
    top, left = tile[0] * BAND - 1, tile[1] * BAND - 1
    for lane in range(0, depth, LANES):
        for y in range(_SPAN):
            at, room = ((top + y) * width + left) * depth + lane, width - left if 0 <= top + y < height else 0
            if left >= 0 and room >= _SPAN:
                line = _six(features, at, depth, 0, _SPAN)
            else:
                line = _six(features, at, depth, -left, room)
            store_six(half, y * LANES, _SPAN * LANES, _input_transform(line))
        for x in range(_SPAN):
            line = _input_transform(_six(half, x * _SPAN * LANES, LANES, 0, _SPAN))
            store_six(planes, x * plane + target + lane, _SPAN * plane, line)


@kernel
def winograd(features: Array, filters: Array, size: int, finish: Finish, out: Array, first: int, last: int) -> None:
    """3×3, from a multiple of LANES channels, with filters that are `transformed` and `packed`."""
    (height, width, depth), channels = features.shape, out.shape[2]
    columns = -(-width // BAND)
    # An odd number of cache lines, so that the 36 planes do not share cache sets.
    plane, product_plane = round_up(_TILES * depth, 32) + 16, _TILES * channels + 16
    inputs, products = aligned((_SPAN**2, plane)), aligned((_SPAN**2, product_plane))
    half, sums = aligned((_SPAN**2, LANES)), aligned((BAND, BAND, channels))
    for start in range(first * columns, last * columns, _TILES):
        count = min(_TILES, last * columns - start)
        for slot in range(count):
            _transform_tile(features, divmod(start + slot, columns), half, inputs, slot * depth)
        for index in range(_SPAN**2):
            for slot in range(0, count, ROWS):
                target = products, index * product_plane + slot * channels, channels
                source = inputs, index * plane + slot * depth, depth
                multiply(target, source, (1, depth, 0), filters, index * channels * depth)
        for slot in range(count):
            band, column = divmod(start + slot, columns)
            top, left = band * BAND, column * BAND
            for lane in range(0, channels, LANES):
                for x in range(_SPAN):
                    line = _six(products, x * product_plane + slot * channels + lane, _SPAN * product_plane, 0, _SPAN)
                    _transform_output(line, half, x * LANES, _SPAN * LANES)
                for y in range(BAND):
                    line = _six(half, y * _SPAN * LANES, LANES, 0, _SPAN)
                    _transform_output(line, sums, y * BAND * channels + lane, channels)
            for y in range(min(BAND, height - top)):
                at = ((top + y) * width + left) * channels
                _finish(sums, y * BAND * channels, finish, out, at, min(BAND, width - left))


@kernel
def winograd_gradient(features: Array, gradients: Array) -> Array:
    """The gradient of `winograd`'s 36 matrices of inputs × outputs, given that of its sums."""
    (height, width, depth), channels = features.shape, gradients.shape[2]
    columns = -(-width // BAND)
    tiles, rows = -(-height // BAND) * columns, round_up(depth, ROWS)
    plane, gradient_plane = round_up(_SUMMED_TILES * depth, 32) + 16, _SUMMED_TILES * channels + 16
    inputs, spread = aligned((_SPAN**2, plane)), aligned((_SPAN**2, gradient_plane))
    half, part, sums = aligned((_SPAN**2, LANES)), aligned((rows, channels)), aligned((_SPAN**2, depth, channels))
    for start in range(0, tiles, _SUMMED_TILES):
        count = min(_SUMMED_TILES, tiles - start)
        for slot in range(count):
            band, column = divmod(start + slot, columns)
            _transform_tile(features, (band, column), half, inputs, slot * depth)
            top, left = band * BAND, column * BAND
            for lane in range(0, channels, LANES):
                for y in range(BAND):
                    room = min(BAND, width - left) if top + y < height else 0
                    line = _six(gradients, ((top + y) * width + left) * channels + lane, channels, 0, room)
                    store_six(half, y * LANES, _SPAN * LANES, _output_adjoint(line))
                panel = lane - lane % PANEL  # the tiles are laid out as `packed` would
                at = panel * count + slot * min(PANEL, channels - panel) + lane - panel
                for x in range(_SPAN):
                    line = _output_adjoint(_six(half, x * _SPAN * LANES, LANES, 0, BAND))
                    store_six(spread, x * gradient_plane + at, _SPAN * gradient_plane, line)
        for index in range(_SPAN**2):
            for row in range(0, depth, ROWS):
                source = inputs, index * plane + row, 1
                multiply((part, row * channels, channels), source, (count, 1, depth), spread, index * gradient_plane)
            for at in range(0, depth * channels, LANES):
                target = index * depth * channels + at
                store(sums, target, load(sums, target, LANES) + load(part, at, LANES))
    return sums


@kernel
def _window(features: Array, size: int) -> Array:
    """Room for the rows that a band sees, with their zero padding and a margin for the last six pixels."""
    return aligned((BAND + size - 1, round_up((features.shape[1] + size + ROWS) * features.shape[2] + LANES)))


@inlined
def _fill(window: Array, features: Array, size: int, band: int) -> None:
    height, width, depth = features.shape
    length = width * depth
    for row in range(len(window)):
        y, at = band * BAND + row - size // 2, row * window.shape[1] + size // 2 * depth
        is_inside = 0 <= y < height
        for index in range(0, length - LANES + 1, LANES):
            store(window, at + index, load(features, y * length + index, LANES) if is_inside else filled(0, LANES))
        for index in range(length - length % LANES, length):
            store(window, at + index, load(features, y * length + index, 1) if is_inside else filled(0, 1))


@kernel
def direct(features: Array, filters: Array, size: int, finish: Finish, out: Array, first: int, last: int) -> None:
    """Any odd size, from any channels, with filters of size × size × inputs × outputs that are `packed`.

    Where `out` has several rows for each row of the features, each has filters of its own.
    """
    (height, width, depth), channels, repeats = features.shape, out.shape[2], len(out) // len(features)
    window, sums = _window(features, size), aligned((ROWS, channels))
    runs = size, size * depth, window.shape[1]
    for band in range(first, last):
        _fill(window, features, size, band)
        for y in range(band * BAND * repeats, min((band + 1) * BAND, height) * repeats):
            row, own = y // repeats % BAND * window.shape[1], y % repeats * size * size * depth * channels
            for left in range(0, width, ROWS):
                multiply((sums, 0, channels), (window, row + left * depth, depth), runs, filters, own)
                _finish(sums, 0, finish, out, (y * width + left) * channels, min(ROWS, width - left))


@kernel
def narrow(features: Array, filters: Array, size: int, finish: Finish, out: Array, first: int, last: int) -> None:
    """To a few channels, with no activation. Filters are outputs × size × (size · inputs, rounded up to 16)."""
    (height, width, depth), channels = features.shape, out.shape[2]
    window, length, (biases, _, _, added, _) = _window(features, size), round_up(size * depth), finish
    for band in range(first, last):
        _fill(window, features, size, band)
        for y in range(band * BAND, min((band + 1) * BAND, height)):
            for left in range(0, width, ROWS):
                for channel in range(channels):
                    s0 = s1 = s2 = s3 = s4 = s5 = filled(0, LANES)
                    for row in range(size):
                        at = (y % BAND + row) * window.shape[1] + left * depth
                        for index in range(0, length, LANES):
                            taps = load(filters, (channel * size + row) * length + index, LANES)
                            d0, d1, d2, d3, d4, d5 = _six(window, at + index, depth, 0, ROWS)
                            s0, s1, s2 = s0 + d0 * taps, s1 + d1 * taps, s2 + d2 * taps
                            s3, s4, s5 = s3 + d3 * taps, s4 + d4 * taps, s5 + d5 * taps
                    totals = total(s0), total(s1), total(s2), total(s3), total(s4), total(s5)
                    for x in range(min(ROWS, width - left)):
                        result = totals[x] + biases[channel]
                        out[y, left + x, channel] = result + added[y, left + x, channel] if added.size else result


@kernel
def pool(features: Array, is_max: bool, out: Array) -> None:
    """The maximum or the mean of each 2×2 cell, for a multiple of 16 channels."""
    (height, width, depth), line = out.shape, features.shape[1] * features.shape[2]
    for y in range(height):
        for x in range(width):
            for lane in range(0, depth, LANES):
                at = 2 * (y * line + x * depth) + lane
                a, b = load(features, at, LANES), load(features, at + depth, LANES)
                c, d = load(features, at + line, LANES), load(features, at + line + depth, LANES)
                cell = maximum(maximum(a, b), maximum(c, d)) if is_max else (a + b + c + d) * np.float32(0.25)
                store(out, (y * width + x) * depth + lane, cell)
