"""Files as each release wrote them must open in every later one. Never regenerate `released/`; add to it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import bcsbench
from bcsbench.networks.weights import read_record
from bcsbench_learned.sda import Sda

RELEASED = Path(__file__).with_name("released")


def test_results_1(tmp_path):
    with closing(sqlite3.connect(tmp_path / "results.sqlite")) as connection:
        connection.executescript((RELEASED / "results_1.sql").read_text())
    results = bcsbench.load_results(tmp_path)
    assert results[["solver", "status"]].values.tolist() == [["mmse", "ok"], ["mh-spl", "skipped"]]
    assert results["psnr"][0] == results["trace"][0][-1][1] == 12.457824002811682
    assert "12.46" in bcsbench.report(tmp_path).read_text()


@pytest.mark.parametrize("name", ["matrix_1.npz", "matrix_1.mat"])
def test_matrices_1(name):
    assert bcsbench.export_lsm(RELEASED / name).tolist() == [[1, 2, 3, 4]]


def test_measurements_1():
    np.testing.assert_allclose(
        bcsbench.reconstruct(RELEASED / "measurements_1.npz", "mmse").image, [[0, 0.25, 1]], atol=1e-9
    )


def test_weights_1(photographs):
    file = RELEASED / "weights_1.safetensors"
    assert (read_record(file).block, read_record(file).training["steps"]) == (4, 1)
    estimate = bcsbench.simulate(photographs["camera"], Sda(weights=file))
    assert bcsbench.psnr(photographs["camera"], estimate) == pytest.approx(22.860, abs=0.01)
