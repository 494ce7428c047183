import csv
from html.parser import HTMLParser

import numpy as np
import pytest

import bcsbench
from bcsbench.data.images import encode_png
from bcsbench.reports.tables import format_seconds, score_tables

AWKWARD = ["=1+1.png", "a_b & <script> 100% $x^$.png"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, photographs):
    images, out = tmp_path_factory.mktemp("<b>$set^$"), tmp_path_factory.mktemp("out")
    for name, image in zip(AWKWARD, photographs.values(), strict=False):
        (images / name).write_bytes(encode_png(image[:64, :64]))
    bcsbench.run(datasets=images, solvers=["mmse", "tv"], trace=True, out=out)
    return out


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(folder):
    page = Page((folder / "report.html").read_text())
    assert all(link.startswith("data:") for link in page.links)
    assert page.tags.count("img") == 2 + 2 * 3
    assert "script" not in page.tags
    assert all(name in page.text for name in AWKWARD)


def test_a_name_is_no_formula_in_csv(folder):
    with (folder / "results.csv").open() as file:
        assert {row["image"] for row in csv.DictReader(file)} == {"'=1+1.png", AWKWARD[1]}


def test_a_table_holds_the_mean_of_the_images_psnr(folder):
    results = bcsbench.load_results(folder)
    (table,) = score_tables(results)
    assert [line.cells[4] for line in table.lines] == [f"{np.mean(results['psnr'][i : i + 2]):.2f}" for i in (0, 2)]


def test_the_timing_chart_shows_the_mean_times_on_a_log_scale(folder):
    axes = bcsbench.plot("timing", folder).axes[0]
    assert axes.get_xscale() == "log"
    means = bcsbench.summarise(bcsbench.load_results(folder))["seconds"]
    assert sorted(bar.get_width() for bar in axes.patches) == pytest.approx(sorted(means))


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_plot_formats(folder, tmp_path, suffix, start):
    bcsbench.plot("convergence", folder, tmp_path / f"plot.{suffix}")
    assert (tmp_path / f"plot.{suffix}").read_bytes().startswith(start)


def test_thread_counts_never_share_a_chart(image_folder, tmp_path):
    for threads in 1, 2:
        bcsbench.run(datasets=image_folder, solvers="mmse", threads=threads, out=tmp_path)
    titles = [axes.get_title("left") for axes in bcsbench.plot("timing", tmp_path).axes]
    assert ["1 thread," in titles[0], "2 threads," in titles[1]] == [True, True]


def test_times_have_three_digits():
    assert [*map(format_seconds, (0.000123, 0.9996, 12.34, 4321))] == ["0.123 ms", "1 s", "12.3 s", "4321 s"]
