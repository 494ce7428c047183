"""The tests that every registered solver must pass, a user's plug-in included.

    pytest --pyargs bcsbench.conformance -k my-solver

A case passes if the solver gives a finite image of the right shape, or declines with a reason. The `BASELINES` must
also be fair on unlike scenes, in noise, and with ill-conditioned matrices.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from skimage import data

from bcsbench.core.arrays import Array
from bcsbench.core.errors import Declined
from bcsbench.data.datasets import load_dataset
from bcsbench.evaluation import metrics
from bcsbench.evaluation.acquisition import acquire, measure
from bcsbench.evaluation.protocols import PROTOCOLS
from bcsbench.evaluation.settings import Setting
from bcsbench.operators import BlockOperator, FourierOperator, Mask, Operator, SensingMatrix
from bcsbench.plugins.interfaces import Solver
from bcsbench.plugins.matrix_arguments import matrix_source
from bcsbench.plugins.registry import MASKS, MATRICES, SOLVERS

MOST_BELOW_GAUSSIAN = 4.0

MOST_BELOW_MMSE, MOST_LOST_BY_A_HIGHER_RATE = 1.5, 0.5
HIGH_PSNR, EXACT_PSNR = 50, 80

CLASSICAL = ["mmse", "irls", "spl", "mh-spl", "tv", "nlm-tv", "wapt", "gsr"]
BASELINES = dict.fromkeys(CLASSICAL, 16) | {"anycs": 32}
"""With the block size at which each is tried."""
SIDE = 64
SCENES = ["dark", "smooth", "sparse", "text", "textured"]
SENSING = [("ill-conditioned", 0.0), ("ill-conditioned", 0.003), ("bernoulli", 0.01), ("gaussian", 0.1)]
RATES = [0.1, 0.3, 0.6, 1.0]
KNOWN_LOSSES = {("anycs", "ill-conditioned", 0.003, "smooth"): 1.0}
"""Where a baseline falls short, the most dB that it may lose by a higher rate."""


@pytest.fixture(params=SOLVERS.names())
def name(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@cache
def photograph(height: int, width: int) -> Array:
    """Part of the astronaut: face, suit and flag."""
    return PROTOCOLS["default"].grey(load_dataset("demo").pictures[0].read())[32 : 32 + height, 64 : 64 + width]


@cache
def family_matrix(family: str, rate: float, block: int) -> SensingMatrix:
    return matrix_source(family).matrix(rate, block, 0)


def prepared(
    name: str, image: Array, family: str = "gaussian", rate: float = 0.25, block: int = 32, noise: float = 0
) -> tuple[Solver, BlockOperator, Array]:
    solver = SOLVERS.load(name)()
    if (own := solver.own_matrix(rate)) and (family, block) != ("gaussian", 32):
        raise Declined(f"{name} brings its own matrix")
    operator = BlockOperator(own.matrix if own else family_matrix(family, rate, block), image.shape, noise=noise)
    solver.admit(operator)
    solver.prepare(operator)
    return solver, operator, measure(operator, image)


def recovered(solver: Solver, operator: Operator, measurements: Array) -> Array:
    return operator.crop(solver.solve(measurements.copy())).clip(0, 1)


@contextmanager
def may_decline() -> Iterator[None]:
    try:
        yield
    except Declined as reason:
        assert str(reason).strip(), "a solver that declines must say why"


@cache
def photograph_score(name: str, family: str) -> float:
    image = photograph(96, 96)
    return metrics.psnr(image, recovered(*prepared(name, image, family)))


@pytest.mark.parametrize("family", [name for name in MATRICES.names() if name != "single-pixel"])
def test_no_matrix_is_far_worse_than_gaussian(name: str, family: str) -> None:
    with may_decline():
        assert photograph_score(name, family) > max(photograph_score(name, "gaussian") - MOST_BELOW_GAUSSIAN, 15)


@pytest.mark.parametrize("block", [16, 32, 33])
@pytest.mark.parametrize("shape", [(45, 71), (13, 9), (1, 40)], ids=["odd", "smaller-than-a-block", "one-row"])
def test_any_block_and_image_size(name: str, block: int, shape: tuple[int, int]) -> None:
    with may_decline():
        assert recovered(*prepared(name, photograph(*shape), block=block)).shape == shape


@pytest.mark.parametrize("rate", [0.01, 0.04, 0.5, 1.0])
def test_any_rate(name: str, rate: float) -> None:
    image = photograph(32, 64)
    with may_decline():
        score = metrics.psnr(image, recovered(*prepared(name, image, rate=rate)))
        assert score > (25 if rate == 1 else 0)


@pytest.mark.parametrize("level", [0.0, 1.0], ids=["black", "white"])
def test_flat_images(name: str, level: float) -> None:
    with may_decline():
        assert abs(recovered(*prepared(name, np.full((32, 64), level))).mean() - level) < 0.25


def test_noise(name: str) -> None:
    image = photograph(32, 64)
    with may_decline():
        assert metrics.psnr(image, recovered(*prepared(name, image, noise=0.05))) > 12


@pytest.mark.parametrize("family", MASKS.names())
def test_mri(name: str, family: str) -> None:
    image, solver = photograph(45, 71), SOLVERS.load(name)()
    operator = FourierOperator(Mask(MASKS.load(family)().make((45, 71), 0.3, 0)))
    with may_decline():
        solver.admit(operator)
        solver.prepare(operator)
        assert metrics.psnr(image, recovered(solver, operator, measure(operator, image))) > 18


def test_iterates_end_at_the_solution_and_leave_no_trace(name: str) -> None:
    with may_decline():
        solver, _operator, measurements = prepared(name, photograph(32, 64))
        solver.warm_up(measurements.copy())
        solution = np.array(solver.solve(measurements.copy()))
        iterates = [np.array(estimate) for estimate in solver.iterate(measurements.copy())]
        np.testing.assert_array_equal(iterates[-1], solution)


@pytest.mark.parametrize(("family", "allocation"), [("gaussian", "adaptive"), ("single-pixel", "uniform")])
def test_unequal_counts_and_whole_image_patterns(name: str, family: str, allocation: str) -> None:
    image, solver = photograph(45, 60), SOLVERS.load(name)()
    sensor = matrix_source(family).allocated(allocation, 0.25, 16, 0, (45, 60))
    ((operator, measurements),) = acquire(sensor, image, Setting(allocation=allocation, noise=0.01)).channels
    with may_decline():
        solver.admit(operator)
        solver.prepare(operator)
        assert metrics.psnr(image, recovered(solver, operator, measurements)) > 22


@cache
def scene_image(scene: str) -> Array:
    generator = np.random.default_rng(0)
    images: dict[str, Array] = {
        "dark": np.round(photograph(SIDE, SIDE) * 20),
        "smooth": data.cell()[300:, 300:],
        "sparse": generator.integers(100, 256, (SIDE, SIDE)) * (generator.random((SIDE, SIDE)) < 0.006),
        "text": data.page()[40:, 150:],
        "textured": data.grass(),
    }
    return images[scene][:SIDE, :SIDE] / 255


@cache
def square_matrix(family: str, block: int) -> Array:
    if family != "ill-conditioned":
        return family_matrix(family, 1.0, block).values
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((block**2, block**2)))[0]
    skewed: Array = rotation * np.geomspace(1, 1e-3, block**2) @ square_matrix("gaussian", block)
    return skewed


@cache
def scores_by_rate(name: str, family: str, noise: float, block: int) -> dict[str, Array]:
    """Each scene's PSNR at `RATES`. A higher rate adds rows to the same matrix, and readings to the same noise."""
    matrix, solver = square_matrix(family, block), SOLVERS.load(name)()
    scores = {scene: np.empty(len(RATES)) for scene in SCENES}
    for index, rate in enumerate(RATES):
        operator = BlockOperator(SensingMatrix(matrix[: round(rate * len(matrix))]), (SIDE, SIDE), noise=noise)
        solver.admit(operator)
        solver.prepare(operator)
        for scene in SCENES:
            image = scene_image(scene)
            scores[scene][index] = metrics.psnr(image, recovered(solver, operator, measure(operator, image)))
    return scores


@pytest.mark.parametrize(("family", "noise"), SENSING)
@pytest.mark.parametrize("name", BASELINES)
def test_a_fair_baseline(name: str, family: str, noise: float) -> None:
    block = BASELINES[name]
    for scene, scores in scores_by_rate(name, family, noise, block).items():
        linear = scores_by_rate("mmse", family, noise, block)[scene]
        if (name, scene) != ("tv", "smooth"):  # total variation turns ramps into stairs
            assert np.all((scores > linear - MOST_BELOW_MMSE) | (linear >= HIGH_PSNR)), (scene, scores, linear)
        if not (name == "mmse" and scene in ("dark", "smooth")):  # a fixed linear map takes their noise for detail
            most = KNOWN_LOSSES.get((name, family, noise, scene), MOST_LOST_BY_A_HIGHER_RATE)
            assert np.all(scores > np.maximum.accumulate(scores) - most), (scene, scores)
        if name in CLASSICAL and not noise:
            assert scores[-1] > EXACT_PSNR, (scene, scores)
