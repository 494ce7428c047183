"""The commands as users run them: whole runs, parallel jobs, the harness's own cost, and runs that are killed."""

import subprocess
import sys
import time
from itertools import count

import numpy as np
import pandas as pd
import pytest

import bcsbench
from bcsbench.data.images import encode_png


@pytest.mark.parametrize(
    "arguments", ["--help", "list", "run", "diagnose -m gaussian -m bernoulli -m circulant -m klt -m lsm -r 0.1"]
)
def test_command(timed, command, note, arguments):
    seconds, _ = timed(lambda: command(*arguments.split()), rounds=2)
    note(f"bcsbench {arguments}: {seconds:.2f} s")


def test_two_jobs(timed, command, note, data_folder, tmp_path):
    grid = ["run", "-d", "Set11", "-s", "nlm-tv", "-s", "gsr", "-r", 0.1, "--save-images", 0]
    command("run", "-d", "demo[first=1]", "-s", "nlm-tv", "-s", "gsr")
    one, _ = command(*grid, "--jobs", 1, "--threads", 1, "--out", "one")
    two, _ = timed(lambda: command(*grid, "--jobs", 2, "--out", "two"), rounds=1)
    note(f"--jobs 2 on Set11: {one:.1f} s against {two:.1f} s, {one / two:.2f}×")
    assert pd.read_csv(tmp_path / "one/results.csv")["psnr"].equals(pd.read_csv(tmp_path / "two/results.csv")["psnr"])


def test_twenty_thousand_cases(timed, command, note, photographs, tmp_path):
    (tmp_path / "set").mkdir()
    for index in range(200):
        (tmp_path / f"set/{index}.png").write_bytes(encode_png(photographs["astronaut"][index : index + 32, 100:132]))

    def grid(seeds):
        return ["run", "-d", "set", "-s", "mmse", "--out", seeds, *(f"--seed={seed}" for seed in range(seeds))]

    _, few_megabytes = command(*grid(10))
    seconds, (_, megabytes) = timed(lambda: command(*grid(100)), rounds=1)
    again, _ = command(*grid(100))
    note(f"20,000 cases: {seconds / 20:.2f} ms a case with solving and scoring, {again:.1f} s to rerun")
    note(f"peak memory: {few_megabytes:.0f} MB for 2,000 cases, {megabytes:.0f} MB for 20,000")
    assert (pd.read_csv(tmp_path / "100/results.csv")["status"] == "ok").sum() == 20_000


def test_twenty_runs_killed_at_random(timed, command, note, image_folder, tmp_path):
    seeds, generator, folders = range(40), np.random.default_rng(0), count()
    grid = ["run", "-d", image_folder, "-s", "mmse", "--noise", 0.01, *(f"--seed={seed}" for seed in seeds), "--out"]
    seconds, _ = command(*grid, "undisturbed")

    def killed_and_resumed():
        out = tmp_path / str(next(folders))
        process = subprocess.Popen([sys.executable, "-m", "bcsbench", *map(str, grid), out], stdout=subprocess.DEVNULL)
        time.sleep(generator.uniform(0.15, 0.95) * seconds)
        process.kill()
        process.wait()
        kept = len(bcsbench.load_results(out)) if (out / "results.sqlite").exists() else 0
        bcsbench.run(datasets=image_folder, solvers="mmse", noise=0.01, seeds=seeds, out=out)
        assert pd.read_csv(out / "results.csv")["psnr"].equals(
            pd.read_csv(tmp_path / "undisturbed/results.csv")["psnr"]
        )
        return kept

    _, kept = timed(lambda: [killed_and_resumed() for _ in range(20)], rounds=1)
    note(f"20 killed runs resumed to the same 120 scores, from {sorted(kept)} stored cases")
