"""PSNR and SSIM of images in [0, 1]."""

from typing import Literal

import numpy as np
from skimage.metrics import mean_squared_error, structural_similarity

from bcsbench.arrays import Array

SsimWindow = Literal["gaussian", "uniform"]

EXACT_PSNR = 100.0
"""The score of an exact result, and the highest there is: infinity would swallow every mean that it entered."""


def psnr(original: Array, estimate: Array) -> float:
    error = max(float(mean_squared_error(original, estimate)), 10 ** (-EXACT_PSNR / 10))
    return float(-10 * np.log10(error)) + 0.0


def ssim(original: Array, estimate: Array, window: SsimWindow = "gaussian") -> float:
    """Wang et al. (2004) with their 11×11 Gaussian window, or with scikit-image's default 7×7 uniform one.

    An image smaller than the window is mirrored up to its size.
    """
    gaussian = window == "gaussian"
    margins = [(0, max(0, (11 if gaussian else 7) - side)) for side in original.shape]
    pair = (np.pad(image.astype(np.float64), margins, mode="symmetric") for image in (original, estimate))
    return float(
        structural_similarity(
            *pair, data_range=1.0, gaussian_weights=gaussian, sigma=1.5, use_sample_covariance=not gaussian
        )
    )
