"""A solver as a plain function: bcsbench run -s 'examples/function.py:blur_and_project[passes=30]' -s mmse"""

import numpy as np
from scipy import ndimage


def blur_and_project(measurements, operator, passes=100):
    image = np.zeros(operator.shape)
    for width in np.geomspace(8, 0.7, passes):
        image = operator.project(ndimage.gaussian_filter(image, width), measurements)
    return image
