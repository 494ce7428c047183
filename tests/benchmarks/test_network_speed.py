"""Each network against PyTorch's own convolutions, on one thread of the same run.

The ratio is the time that the network's multiply-accumulates would take at the pace of PyTorch's channels-last 3×3
convolution of 32 channels, over the time that the network takes.
"""

import pytest
import torch

from bcsbench.plugins.matrix_arguments import matrix_source

SHIPPED = ["anycs", "anycs[effort=fast]", "autobcs", "csnet", "nlcs-net", "reconnet", "dr2-net"]
RELEASED = ["ista-net", "ista-net-plus", "opine-net-plus", "csnet-plus", "ista-net-pp", "sodas-net", "scnet"]
RELEASED += ["tcs-net", "mtc-csnet"]


@pytest.mark.parametrize("name", [*SHIPPED, *RELEASED])
@torch.no_grad()
def test_against_pytorchs_convolutions(request, timed, cpu_seconds, case, note, photographs, name):
    if name in RELEASED:
        request.getfixturevalue("checkpoint_folder")
    matrix = matrix_source("ista-net" if name in ("ista-net-pp", "scnet") else name.partition("[")[0]).matrix(
        0.1, 32, 0
    )
    ours = case(name, photographs["astronaut"], matrix)
    layer = torch.nn.Conv2d(32, 32, 3, padding=1).to(memory_format=torch.channels_last)
    features, rounds = torch.rand(1, 32, 264, 264).contiguous(memory_format=torch.channels_last), []
    timed(lambda: rounds.append([cpu_seconds(each) for each in (ours.solve, lambda: layer(features))]))
    seconds, layer_seconds = map(min, zip(*rounds, strict=True))
    layers = ours.solver.describe(ours.operator)["multiply_accumulates"] / (264**2 * layer.weight.numel())
    precision = ours.solver.remarks()["precision"]
    note(f"{name} in {precision}: {seconds * 1e3:.0f} ms, {layers * layer_seconds / seconds:.2f}× PyTorch's pace")
    assert ours.psnr(ours.solve()) > 20
