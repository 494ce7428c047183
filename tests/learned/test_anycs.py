import numpy as np
import pytest
import torch

import bcsbench
from bcsbench import BlockOperator, NamedMatrix, SensingMatrix
from bcsbench.networks.sampling import Sampling
from bcsbench.plugins.matrix_arguments import matrix_source
from bcsbench_learned.anycs import AnyCs, AnyCsNetwork
from bcsbench_learned.shipped import WEIGHTS


@pytest.fixture(scope="module")
def score(photographs):
    image = photographs["astronaut"][:132, 64:196]
    return lambda *args, **settings: bcsbench.psnr(image, bcsbench.simulate(image, *args, **settings))


def test_the_matrix_is_nested():
    np.testing.assert_array_equal(bcsbench.export_lsm("anycs", 0.04), bcsbench.export_lsm("anycs", 0.5)[:41])


def test_both_efforts_hold_the_same_matrix():
    np.testing.assert_array_equal(
        bcsbench.export_lsm(WEIGHTS / "anycs-best.safetensors", 0.5), bcsbench.export_lsm("anycs", 0.5)
    )


def test_the_weights_follow_the_matrix():
    def variant(values):
        return AnyCs().describe(BlockOperator(SensingMatrix(values), (32, 32)))["variant"]

    own = bcsbench.export_lsm("anycs", 0.1)
    assert variant(own) == variant(-7 * own[::-1].astype(np.float32)) == ""
    assert variant(bcsbench.export_lsm("klt")) == variant(bcsbench.export_lsm("lsm")) == "any matrix"


@pytest.mark.parametrize(
    ("matrix", "rate", "block", "noise"),
    [
        ("anycs", 0.1, 32, 0),
        ("anycs", 0.37, 32, 0.05),
        ("gaussian", 0.1, 33, 0),
        ("chaotic-binary", 0.2, 16, 0),
        ("hadamard", 0.1, 32, 0),
        ("bernoulli", 0.1, 32, 0.1),
    ],
)
def test_it_beats_total_variation_on_any_matrix(score, matrix, rate, block, noise):
    settings = {"block": block, "noise": noise}
    default = score("anycs", matrix, rate, **settings)
    assert default > score("tv", matrix, rate, **settings) + 0.5
    assert default == pytest.approx(score("anycs[precision=float32]", matrix, rate, **settings), abs=0.01)


def test_mixing_a_matrixs_rows_changes_nothing(score):
    matrix = bcsbench.export_lsm("gaussian")
    mixed = np.random.default_rng(0).standard_normal((102, 102)) @ matrix
    assert score("anycs", NamedMatrix("mixed", mixed)) == pytest.approx(score("anycs", "gaussian"), abs=0.01)


@pytest.mark.parametrize("matrix", ["anycs", "gaussian"])
def test_it_lands_on_the_measurements_and_tiles_leave_no_seams(photographs, matrix):
    image, solver = np.hstack([each[96:160] for each in photographs.values()]), AnyCs(precision="float32")
    solver.prepare(operator := BlockOperator(matrix_source(matrix).matrix(0.1, 32, 0), image.shape))
    whole = solver.inference(converted := torch.from_numpy(y := operator.forward(image)) @ solver.conversion, tile=1024)
    np.testing.assert_allclose(operator.forward(whole), y, atol=2e-3)
    assert np.abs(solver.inference(converted, tile=256) - whole).max() < 1 / 255


def test_training_takes_a_nearly_singular_draw(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    left, right = torch.linalg.qr(torch.randn(2, 64, 64, generator=generator))[0]
    monkeypatch.setattr("bcsbench_learned.anycs.draw_rows", lambda *_: 64)
    monkeypatch.setattr("bcsbench_learned.anycs.draw_matrix", lambda *_: left * torch.logspace(0, -6, 64) @ right)
    network = AnyCsNetwork(Sampling.start(6, 8), stages=1, channels=16, mixed=True, noisy=0)
    # A square matrix measures the whole block.
    assert network.objective(torch.rand(2, 1, 16, 16, generator=generator)).max() < 1e-6


def test_it_stays_within_its_cost():
    assert max(record.multiply_accumulates for record in AnyCs.records()) <= 20e9


@pytest.mark.parametrize(
    ("effort", "matrix", "least"),
    [("best", "anycs", 30.7), ("best", "gaussian", 29.1), ("fast", "anycs", 30.4), ("fast", "gaussian", 28.55)],
)
def test_set11(data_folder, effort, matrix, least):
    assert bcsbench.run(datasets="Set11", solvers=AnyCs(effort=effort), matrices=matrix)["psnr"].mean() >= least
