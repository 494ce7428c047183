"""Each Numba kernel against a library, or against its definition written plainly."""

import numpy as np
import pytest
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

import bcsbench
from bcsbench.kernels.simd import aligned, round_up
from bcsbench_baselines import wapt, wavelets
from bcsbench_baselines.gsr import GroupFilter
from bcsbench_baselines.kernels import groups, hypotheses, least_squares, local, nlm, pyramid, similarity, variation


@pytest.fixture
def noisy(photographs):
    image = photographs["astronaut"][30:, 70:] * 255
    return (image + np.random.default_rng(0).normal(0, 3, image.shape)).astype(np.float32)


def test_wiener_is_scipys(noisy):
    np.testing.assert_allclose(local.wiener(noisy), signal.wiener(noisy.astype(float), 3), atol=0.02)


def test_ssim_is_the_harnesss(noisy):
    blurred = ndimage.gaussian_filter(noisy, 1)
    mean = similarity.ssim_sum(noisy, blurred) / np.prod(np.subtract(noisy.shape, 10))
    assert mean == pytest.approx(bcsbench.ssim(noisy / 255, blurred / 255), abs=1e-5)


@pytest.mark.parametrize("dual_tree", [True, False])
@pytest.mark.parametrize(("shape", "levels"), [((64, 96), 4), ((33, 66), 3), ((2, 2), 2)])
def test_wavelets_reconstruct_perfectly(noisy, dual_tree, shape, levels):
    image = noisy[: shape[0], : shape[1]].copy()
    np.testing.assert_allclose(
        wavelets.WaveletShrinkage(shape, levels, dual_tree=dual_tree)(image, 0.0), image, atol=1e-3
    )


def test_the_real_tree_with_shrinkage_agrees_with_pywavelets(noisy):
    image, low, high = noisy[:32, :64].copy(), *wavelets.FARRAS.analysis.taps.astype(float)
    wavelet = pywt.Wavelet(filter_bank=[low, high, low[::-1], high[::-1]])
    coefficients = pywt.wavedec2(np.pad(image, 24, "symmetric").astype(float), wavelet, "periodization", 2)
    sigma = np.median(np.abs(coefficients[2][2])) / 0.6745
    for band, parent in zip(coefficients[2], coefficients[1], strict=True):
        spread = np.sqrt(np.maximum(ndimage.uniform_filter(band**2, 3, mode="constant") - sigma**2, 2.2e-16))
        magnitude = np.hypot(band, np.kron(parent, np.ones((2, 2))))
        band *= np.maximum(1 - 2 * np.sqrt(3) * sigma**2 / spread / magnitude, 0)
    expected = pywt.waverec2(coefficients, wavelet, "periodization")[24:-24, 24:-24]
    np.testing.assert_allclose(wavelets.WaveletShrinkage((32, 64), 2, dual_tree=False)(image, 2.0), expected, atol=0.1)


def test_the_dual_trees_bands_have_unit_noise_gain():
    transform = wavelets.WaveletShrinkage((500, 500), 3, dual_tree=True)
    transform(np.random.default_rng(0).standard_normal((500, 500)).astype(np.float32), 0.0)
    for tree, index in np.ndindex(4, 3):  # the coarsest level is left mixed
        band = pyramid.band(transform.coefficients, transform.layout, tree, 3, index + 1)[:, : transform.layout[3, 1]]
        assert band.std() == pytest.approx(1, abs=0.15)


def test_packets_are_pywavelets_packets(noisy):
    image = noisy[:32, :48]
    bands = wapt.analyse(image, "sym4", 2)
    nodes = pywt.WaveletPacket2D(image, "sym4", "periodization").get_level(2)
    np.testing.assert_allclose(bands[0], nodes[0].data, atol=1e-3)
    np.testing.assert_allclose(
        sorted(band.std() for band in bands), sorted(node.data.std() for node in nodes), rtol=1e-4
    )
    np.testing.assert_allclose(wapt.synthesise(bands, "sym4"), image, atol=1e-3)


@pytest.mark.parametrize(("count", "size"), [(40, 1), (30, 37), (200, 64), (300, 102)])
def test_weighted_solutions_solve_the_normal_equations(count, size):
    generator = np.random.default_rng(count)
    atoms = aligned((count, round_up(size)))
    atoms[:, :size] = generator.standard_normal((count, size))
    priors, targets = generator.random((2, count), np.float32) + 0.1, generator.random((2, size), np.float32)
    ridge, matrix = generator.random(size, np.float32) + 0.1, atoms[:, :size].T.astype(float)
    expected = np.linalg.solve(matrix.T / ridge @ matrix + np.diag(1 / priors[1]), matrix.T / ridge @ targets[1])
    np.testing.assert_allclose(least_squares.weighted_solutions(atoms, priors, ridge, targets)[1], expected, atol=1e-4)


@pytest.mark.parametrize("quadrants", [True, False])
@pytest.mark.parametrize(("block", "radius"), [(32, 10), (33, 6), (5, 1)])
def test_every_window_is_measured(noisy, block, radius, quadrants):
    matrix = np.random.default_rng(0).standard_normal((21, block**2))
    plan = hypotheses.correlator(matrix, radius, quadrants=quadrants)
    atoms = aligned((len(plan.parts) * plan.shifts**2 + 8, 32))
    hypotheses.measure_windows(noisy, 3, 5, plan, aligned((hypotheses._correlation_size(plan),)), atoms)
    windows = sliding_window_view(noisy[3:, 5:], (block, block))[: plan.shifts, : plan.shifts]
    for part, (top, left, height, width) in zip(np.split(atoms[:-8], len(plan.parts)), plan.parts, strict=True):
        mask = np.zeros((block, block))
        mask[top : top + height, left : left + width] = 1
        np.testing.assert_allclose(part[:, :21], (windows * mask).reshape(-1, block**2) @ matrix.T, atol=0.05)


def test_differences_and_their_adjoint():
    generator = np.random.default_rng(0)
    image, field = generator.random((7, 19), np.float32), generator.random((2, 7, 19), np.float32)
    differences = np.stack([np.roll(image, -1, axis) - image for axis in (0, 1)])
    assert variation.gradient_energy(image) == pytest.approx(np.sum(differences**2), rel=1e-5)
    adjoint = variation.add_adjoint(0 * image, field, 1.0)
    assert np.vdot(image, adjoint) == pytest.approx(np.vdot(differences, field), abs=1e-4)
    moved, out = field + 2 * differences, np.empty_like(field)
    for isotropic, expected in (True, moved / np.maximum(np.hypot(*moved), 1)), (False, moved.clip(-1, 1)):
        variation.ascend(field, image, 2.0, isotropic, 1.5, out)
        np.testing.assert_allclose(out, 1.5 * expected - 0.5 * field, atol=1e-6)


@pytest.mark.parametrize("shape", [(70, 45), (5, 300), (2, 2)])
def test_non_local_means_follows_its_definition(noisy, shape):
    image = np.tile(noisy, 2)[: shape[0], : shape[1]].round().clip(0, 255)
    window = np.outer(*[signal.windows.gaussian(7, 1.75)] * 2)
    padded, (height, width) = np.pad(image / 255.0, 9, "symmetric").astype(float), shape
    shifted = [padded[y : y + height + 6, x : x + width + 6] for y, x in np.ndindex(13, 13)]
    distances = [ndimage.correlate((other - shifted[84]) ** 2, (window / window.sum()) ** 2) for other in shifted]
    weights = np.exp(-np.array(distances) / 0.03**2)
    weights[84] = np.delete(weights, 84, 0).max(0).clip(min=1e-15)
    expected = 255 * np.average(shifted, 0, weights)[3:-3, 3:-3]
    out = np.empty_like(image)
    for tile in nlm.tiles(shape):
        nlm.filter_tile(image, 1.0, 0.03, tile, out)
    assert np.abs(out - expected).max() < 0.501


def truncated(patches, threshold):
    left, values, right = np.linalg.svd(patches.astype(float), full_matrices=False)
    return left * np.where(values > threshold, values, 0) @ right


@pytest.mark.parametrize(
    "values", [[], [100], [9000], [9000, 700, 300, 150, 90, 80, 60], [500, 500, 500, 20], np.linspace(2000, 200, 60)]
)
def test_group_thresholding_is_a_truncated_svd(values):
    generator = np.random.default_rng(0)
    left, right = (np.linalg.qr(generator.standard_normal((size, 60)))[0][:, : len(values)] for size in (60, 64))
    patches = (left * values @ right.T).astype(np.float32)
    expected = truncated(patches, 125.5)
    groups.threshold_group(patches, 125.5, aligned((64, 64)), np.zeros((2, 65)))
    np.testing.assert_allclose(patches, expected, atol=0.05)


def test_the_group_filter_follows_its_definition(noisy):
    image = noisy[:36, :80].copy()
    patches = sliding_window_view(image, (8, 8))
    sums, counts = np.zeros((2, *image.shape))
    for y, x in np.ndindex(8, 19):
        distances = np.sum((patches - patches[4 * y, 4 * x]) ** 2, axis=(2, 3))
        rows, columns = np.indices(distances.shape)
        distances[np.maximum(abs(rows - 4 * y), abs(columns - 4 * x)) > 20] = np.inf
        nearest = np.unravel_index(distances.argsort(axis=None)[:60], distances.shape)
        for top, left, patch in zip(*nearest, truncated(patches[nearest].reshape(60, 64), 125.5), strict=True):
            sums[top : top + 8, left : left + 8] += patch.reshape(8, 8)
            counts[top : top + 8, left : left + 8] += 1
    errors = np.abs(GroupFilter(image.shape)(image, 125.5) - sums / counts)
    assert (errors.mean() < 0.01, errors.max() < 1) == (True, True)


@pytest.mark.parametrize("level", [0, 200])
def test_the_group_filter_keeps_a_flat_image_where_every_patch_ties(level):
    image = np.full((33, 70), level, np.float32)
    np.testing.assert_allclose(GroupFilter(image.shape)(image, 125.5), image, atol=0.01)
