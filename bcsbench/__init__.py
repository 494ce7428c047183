"""A benchmark suite for block compressive sensing of images.

Names load on first use, so that `bcsbench --help` and classical runs import no more than they need.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
