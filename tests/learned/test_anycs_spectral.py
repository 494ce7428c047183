import numpy as np
import pytest
import torch

import bcsbench
from bcsbench.training.recipe import load_recipe
from bcsbench.training.start import Start
from bcsbench_learned.anycs import AnyCs
from bcsbench_learned.anycs_spectral import SpectralFilter
from bcsbench_learned.shipped import WEIGHTS


@pytest.mark.parametrize(("side", "height", "width"), [(32, 64, 96), (32, 33, 5), (16, 1, 25)])
def test_a_gain_of_one_returns_all_but_the_windows_means(side, height, width, monkeypatch):
    layer, hop = SpectralFilter(side), side // 2
    monkeypatch.setattr(layer, "_gains", lambda features, _: torch.eye(2, 1).repeat(1, features.shape[1]))
    pair = torch.rand(1, 2, height, width, generator=torch.Generator().manual_seed(0))
    padded = np.pad(pair[0, 0].numpy(), ((hop, side), (hop, side)), mode="edge")
    taper, means = np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2, np.zeros_like(padded)
    for top in range(0, height + hop, hop):
        for left in range(0, width + hop, hop):
            window = np.s_[top : top + side, left : left + side]
            means[window] += padded[window].mean() * np.outer(taper, taper)
    expected = (padded - means)[hop : hop + height, hop : hop + width]
    np.testing.assert_allclose(layer(pair, None)[0, 0], expected, atol=1e-5)


def test_a_deepened_network_starts_where_its_source_ended(photographs):
    architecture = {"stages": 14, "channels": 32, "windows": [32, 0], "mixed": True}
    file = WEIGHTS / "anycs-mixed.safetensors"
    recipe = load_recipe("anycs", rate=0.1, matrix="gaussian", steps=1, start=str(file), architecture=architecture)
    image = torch.tensor(photographs["astronaut"][:96, 64:160]).float()[None, None]
    trials = Start(recipe).network.trials()[0], AnyCs.load(file).network.trials()[0]
    with torch.no_grad():
        deep, source = (bcsbench.psnr(image[0, 0].numpy(), each(each.sampling(image))[0, 0].numpy()) for each in trials)
    assert deep == pytest.approx(source, abs=0.3)


def test_the_default_finds_stripes_that_the_fast_one_misses(photographs):
    rows, columns = np.indices((128, 128))
    image = (
        0.2 + 0.6 * photographs["chelsea"][:128, :128] + 0.15 * np.sin(0.9 * rows + 0.6 * columns + columns**2 / 900)
    )
    best, fast = (bcsbench.psnr(image, bcsbench.simulate(image, each)) for each in ("anycs", "anycs[effort=fast]"))
    assert best > fast + 3
