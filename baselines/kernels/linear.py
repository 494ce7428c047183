"""Dense linear algebra for many small problems, where a BLAS call apiece would cost more than the arithmetic.

Products are computed in tiles of 8 rows by one vector, so row counts are multiples of 8 and widths multiples of 16.
"""

import numpy as np

from bcsbench.arrays import Array

from .simd import LANES, aligned, element, filled, inlined, kernel, load, round_up, store, total

ROWS = 8

View = tuple[Array, int, int]
"""A matrix within an array: the array, the flat index of its first entry, and the step from row to row."""


@inlined
def tile(out: View, left: View, left_step: int, right: View, depth: int, keep: float, sign: float) -> None:
    """out[:8, :LANES] = keep·out + sign·left[:8, :depth] @ right[:depth, :LANES].

    `left_step` is the step between the columns of `left`, so that it can be a transpose or have overlapping rows.
    """
    a, a_at, a_row = left
    b, b_at, b_row = right
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = filled(0, LANES)
    for _ in range(depth):
        line = load(b, b_at, LANES)
        s0 += line * element(a, a_at)
        s1 += line * element(a, a_at + a_row)
        s2 += line * element(a, a_at + 2 * a_row)
        s3 += line * element(a, a_at + 3 * a_row)
        s4 += line * element(a, a_at + 4 * a_row)
        s5 += line * element(a, a_at + 5 * a_row)
        s6 += line * element(a, a_at + 6 * a_row)
        s7 += line * element(a, a_at + 7 * a_row)
        a_at += left_step
        b_at += b_row
    c, c_at, c_row = out
    for sums in (s0, s1, s2, s3, s4, s5, s6, s7):
        store(c, c_at, sums * sign + load(c, c_at, LANES) * keep if keep else sums * sign)
        c_at += c_row


@inlined
def multiply(out: View, left: View, left_step: int, right: View, rows: int, depth: int, width: int) -> None:
    """out[:rows, :width] = left[:rows, :depth] @ right[:depth, :width]."""
    for column in range(0, width, LANES):
        panel = right[0], right[1] + column, right[2]
        for row in range(0, rows, ROWS):
            target = out[0], out[1] + row * out[2] + column, out[2]
            tile(target, (left[0], left[1] + row * left[2], left[2]), left_step, panel, depth, 0.0, 1.0)


@inlined
def dot(first: Array, first_at: int, second: Array, second_at: int, length: int) -> float:
    sums = filled(0, LANES)
    for offset in range(0, length, LANES):
        sums += load(first, first_at + offset, LANES) * load(second, second_at + offset, LANES)
    return total(sums)  # type: ignore[no-any-return]


@kernel
def weighted_solution(atoms: Array, priors: Array, ridge: Array, target: Array, scratch: Array, out: Array) -> None:
    """The weights that minimise Σ wₖ²/priorₖ + Σ (Aw − target)ᵢ²/ridgeᵢ, by w = QAᵀ(AQAᵀ + diag(ridge))⁻¹·target.

    `atoms` has a row for each column of A, of at least `len(priors)` rows, zero beyond `len(target)`. `scratch` holds
    `scratch_size` numbers.
    """
    count, size, width = len(priors), len(target), atoms.shape[1]
    row_step = width + 2 * LANES + (LANES if width % (2 * LANES) == 0 else 0)  # an odd number of cache lines
    scaled, solution = width * row_step, width * row_step + ROWS * count
    # Cholesky factor R, 8 rows at a time. The target rides along as an extra column, and comes out as R⁻ᵀ·target.
    for top in range(0, size, ROWS):
        for k in range(count):
            store(scratch, scaled + ROWS * k, load(atoms, k * width + top, ROWS) * priors[k])
        first = top // LANES * LANES
        for column in range(first, width, LANES):
            target_tile = scratch, top * row_step + column, row_step
            tile(target_tile, (scratch, scaled, 1), ROWS, (atoms, column, width), count, 0.0, 1.0)
        for row in range(top, min(top + ROWS, size)):
            scratch[row * row_step + row] += ridge[row]
            scratch[solution + row] = scratch[row * row_step + row]
            store(scratch, row * row_step + width, filled(target[row], LANES))
        for column in range(first, width + LANES, LANES):
            target_tile = scratch, top * row_step + column, row_step
            tile(target_tile, (scratch, top, 1), row_step, (scratch, column, row_step), top, 1.0, -1.0)
        for row in range(top, min(top + ROWS, size)):
            at = row * row_step
            # A pivot that rounding has eaten marks a dependent row, which is then left out.
            pivot = scratch[at + row]
            inverse = np.float32(1) / np.sqrt(pivot) if pivot > 1e-6 * scratch[solution + row] else np.float32(0)
            for column in range(first, width + LANES, LANES):
                store(scratch, at + column, load(scratch, at + column, LANES) * inverse)
            scratch[at + first : at + row] = 0
            for below in range(row + 1, min(top + ROWS, size)):
                factor, below_at = scratch[at + below], below * row_step
                for column in range(first, width + LANES, LANES):
                    update = load(scratch, below_at + column, LANES) - load(scratch, at + column, LANES) * factor
                    store(scratch, below_at + column, update)
            scratch[at + row] = inverse
    scratch[solution : solution + width] = 0
    for row in range(size - 1, -1, -1):
        at, first = row * row_step, row // LANES * LANES
        known = dot(scratch, at + first, scratch, solution + first, width - first)
        scratch[solution + row] = (scratch[at + width] - known) * scratch[at + row]
    for k in range(count):
        out[k] = priors[k] * dot(atoms, k * width, scratch, solution, width)


@kernel
def weighted_solutions(atoms: Array, priors: Array, ridge: Array, targets: Array) -> Array:
    """`weighted_solution` for each row of `priors` and `targets`."""
    scratch, out = aligned((scratch_size(len(atoms), atoms.shape[1]),)), np.empty_like(priors)
    for index in range(len(targets)):
        weighted_solution(atoms, priors[index], ridge, targets[index], scratch, out[index])
    return out


@inlined
def scratch_size(count: int, width: int) -> int:
    return width * (width + 3 * LANES + 1) + ROWS * count


@kernel
def _product(left: Array, panels: Array) -> Array:
    depth = panels.shape[1]
    out = np.empty((len(left), len(panels) * LANES), np.float32)
    for band in range(0, len(left), 8 * ROWS):
        for panel in range(len(panels)):
            for row in range(band, min(band + 8 * ROWS, len(left)), ROWS):
                target = out, row * out.shape[1] + panel * LANES, out.shape[1]
                source = left, row * left.shape[1], left.shape[1]
                tile(target, source, 1, (panels, panel * depth * LANES, LANES), depth, 0.0, 1.0)
    return out


class Multiplier:
    """Multiplies vectors by one matrix, which is packed once. BLAS packs it on every call, at the cost of the product.

    It uses no threads of its own, and its result does not depend on how the vectors are split between calls.
    """

    def __init__(self, matrix: Array) -> None:
        self.width, depth = matrix.shape
        strips = np.pad(matrix, ((0, round_up(self.width) - self.width), (0, 0))).reshape(-1, LANES, depth)
        self.panels = aligned((len(strips), depth, LANES))
        self.panels[:] = strips.swapaxes(1, 2)

    def __call__(self, vectors: Array) -> Array:
        flat = np.ascontiguousarray(vectors, np.float32).reshape(-1, vectors.shape[-1])
        count = len(flat)
        if count % ROWS:
            flat = np.concatenate([flat, np.zeros((-count % ROWS, flat.shape[1]), np.float32)])
        return _product(flat, self.panels)[:count, : self.width].reshape(*vectors.shape[:-1], self.width)
