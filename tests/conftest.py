import os
from pathlib import Path

import pytest

from bcsbench.data.datasets import load_dataset
from bcsbench.protocols import PROTOCOLS


def _folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def data_folder():
    """The standard image sets."""
    return _folder("BCSBENCH_DATA")


@pytest.fixture(scope="session")
def checkpoint_folder():
    """The authors' released weights."""
    return _folder("BCSBENCH_CHECKPOINTS")


@pytest.fixture(scope="session")
def reference_folder():
    """What the authors' code scores (`classical.csv`), and the matrix that it used (`gaussian_307x1024.npy`)."""
    return _folder("BCSBENCH_REFERENCE")


@pytest.fixture(scope="session")
def photographs():
    """The demo set in grey, by name: four 256×256 images."""
    return {picture.name: PROTOCOLS["default"].grey(picture.read()) for picture in load_dataset("demo").pictures}
