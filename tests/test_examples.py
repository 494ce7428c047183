from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bcsbench

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_a_short_function_reaches_the_table_and_the_report(cli, image_folder):
    assert len((EXAMPLES / "function.py").read_text().splitlines()) <= 15
    solver = f"{EXAMPLES}/function.py:blur_and_project[passes=30]"
    status, output = cli("run", "-d", image_folder, "-s", solver, "--out", "out")
    mean = pd.read_csv("out/results.csv")["psnr"].mean()
    assert (status, mean > 18, f"{mean:.2f}" in output) == (0, True, True)
    assert solver in Path("out/report.html").read_text()


def test_a_class_and_a_matrix_function(image_folder):
    solvers, matrix = [f"{EXAMPLES}/solver.py:LeastSquares", "mmse"], f"{EXAMPLES}/matrix.py:ternary[density=0.1]"
    ours, linear = bcsbench.summarise(bcsbench.run(datasets=image_folder, solvers=solvers, matrices=matrix))["psnr"]
    assert ours == pytest.approx(linear, abs=1)


def test_a_network_trains_and_runs_in_a_worker(cli, image_folder):
    name = f"{EXAMPLES}/network.py:Tiny"
    assert cli("train", name, "-r", 0.25, "-d", image_folder, "--steps", 3, "--out", "tiny.safetensors")[0] == 0
    assert cli("run", "-d", image_folder, "-s", f"{name}[weights=tiny.safetensors]", "--out", "out")[0] == 0
    assert pd.read_csv("out/results.csv")["psnr"].min() > 22


def test_a_deepinv_reconstructor(image_folder):
    pytest.importorskip("deepinv")

    class PseudoInverse(bcsbench.DeepinvSolver):
        def reconstructor(self):
            return lambda y, physics: physics.A_dagger(y)

    solvers = [
        f"{EXAMPLES}/from_deepinv.py:ProximalTv",
        PseudoInverse(),
        lambda y, op: op.project(np.zeros(op.shape), y),
    ]
    results = bcsbench.run(datasets=image_folder, solvers=solvers, matrices="bernoulli", rates=0.25)
    tv, theirs, ours = bcsbench.summarise(results)["psnr"]
    assert (tv > 24, theirs) == (True, pytest.approx(ours, abs=0.01))
