from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import bcsbench
from bcsbench.data.images import encode_png
from bcsbench.papers import studies
from bcsbench.runs.experiment import load_experiment


@pytest.fixture
def small(monkeypatch, image_folder):
    """Table II on three small images."""
    runs = [{"datasets": [str(image_folder)], "solvers": ["mmse", "reconnet"], "rates": [0.1, 0.2]}]
    published = studies.studies("table2")[0].published().assign(dataset=str(image_folder.name))
    monkeypatch.setattr(studies, "_every", lambda: {"table2": studies.Study("table2", "Small", "A note.", runs)})
    monkeypatch.setattr(studies.Study, "published", lambda self: published)
    return image_folder


def test_every_experiment_is_a_valid_run_that_covers_its_published_cells():
    for study in studies.studies("all"):
        runs = [load_experiment(**settings) for settings in study.settings()]
        for cell in study.published().itertuples():
            assert any(
                cell.solver in [spec.partition("[")[0] for spec in run.solvers]
                and cell.rate in run.rates
                and cell.noise in run.noise
                for run in runs
                if not cell.dataset or any(name.startswith(cell.dataset) for name in run.datasets)
            ), cell


@pytest.mark.parametrize(
    ("table", "dataset", "solver", "average"),
    [("table1", "Set5", "gsr", 29.07), ("table1", "BSD100", "irls", 23.68), ("table2", "Set11", "csnet", 27.99)],
)
def test_published_cells_have_the_papers_averages(table, dataset, solver, average):
    cells = studies.studies(table)[0].published().query("dataset == @dataset")
    cells = cells[cells["solver"].str.removesuffix("-plus") == solver]  # the paper's CSNet, under either name
    assert cells["psnr"].mean() == pytest.approx(average, abs=0.006)


def test_spl_is_the_variant_that_the_paper_ran(data_folder, monkeypatch, tmp_path):
    runs = [{"datasets": ["Set5"], "solvers": ["spl"], "rates": [0.25, 0.3], "protocol": "autobcs"}]
    monkeypatch.setattr(studies, "_every", lambda: {"table1": studies.Study("table1", "Part", "A note.", runs)})
    cells = bcsbench.reproduce("table1", tmp_path, jobs=0)["table1"]
    assert cells[["solver", "remark", "published_psnr"]].values.tolist() == [["spl", "", 32.64], ["spl", "", 33.66]]
    assert cells["psnr_difference"].abs().max() < 0.2


def test_sizes_stand_beside_the_papers(tmp_path):
    cells = bcsbench.reproduce("Table4", tmp_path)["table4"]
    assert cells["published_parameters"].tolist() == [1.81, 1.87, 2.01, 2.31, 2.42]
    assert cells["parameters_difference"].abs().max() < 0.015


def test_a_table_marks_missing_weights_and_resumes(cli, small):
    status, output = cli("reproduce", "table2", "--jobs", 0, "--out", "out")
    assert (status, "9 cases to solve: about" in output, "have no weights" in output) == (0, True, True)
    cells = pd.read_csv("out/table2.csv").set_index(["solver", "rate"])
    measured = bcsbench.run(datasets=small, solvers="reconnet")["psnr"].mean()
    figures = cells.loc["reconnet", 0.1][["psnr", "published_psnr", "psnr_difference"]].tolist()
    assert figures == pytest.approx([measured, 24.28, measured - 24.28], abs=1e-5)
    assert cells["remark"]["reconnet", 0.2] == "no weights"
    true = 102 * (4 + 4 + 6 * 64 / 70) / 3 / 64**2
    assert f"| 0.1 | {true:.4f} | {measured:.2f}† | 24.28" in Path("out/table2.md").read_text()
    assert rf"{measured:.2f}$^{{\dagger}}$" in Path("out/table2.tex").read_text()
    assert cli("reproduce", "table2", "--jobs", 0, "--out", "out")[1].startswith("0 cases to solve")


def test_train_missing_fills_a_cell(small, tmp_path, monkeypatch):
    monkeypatch.setattr("bcsbench.papers.reproduction.train", partial(bcsbench.train, datasets=str(small)))
    cells = bcsbench.reproduce("table2", tmp_path, train_missing=0.002, jobs=0, quick=True)["table2"]
    assert cells[["solver", "rate", "remark", "images"]].values.tolist()[2:] == [
        ["reconnet", 0.1, "", 2],
        ["reconnet", 0.2, "trained here", 2],
    ]
    assert cells["psnr"][3] > cells["psnr"][2]


@pytest.mark.parametrize("name", ["table5.tex", "table5.csv", "fig3.pdf"])
def test_nobodys_file_is_replaced_in_a_folder_that_has_results(tmp_path, name):
    for _ in range(2):
        bcsbench.reproduce("table4", tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(bcsbench.InputError, match=f"{name} from elsewhere"):
        bcsbench.reproduce(Path(name).stem, tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_post_filtered_network_gains_and_stands_beside_the_papers_figure(photographs, monkeypatch, tmp_path):
    pytest.importorskip("bm3d")
    (tmp_path / "Set11").mkdir()
    (tmp_path / "Set11/a.png").write_bytes(encode_png(photographs["camera"][32:96, 96:160]))
    runs = [{"datasets": [str(tmp_path / "Set11")], "solvers": ["reconnet", "reconnet+bm3d"], "rates": [0.1]}]
    monkeypatch.setattr(studies, "_every", lambda: {"table2": studies.Study("table2", "Part", "A note.", runs)})
    cells = bcsbench.reproduce("table2", tmp_path / "out", jobs=0)["table2"]
    assert cells[["solver", "published_psnr"]].values.tolist() == [["reconnet", 24.28], ["reconnet+bm3d", 24.28]]
    assert cells["psnr"][1] > cells["psnr"][0]
