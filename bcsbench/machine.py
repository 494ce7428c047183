"""The hardware and software behind a measurement."""

import platform
from functools import cache
from importlib.metadata import version

_LIBRARIES = ("bcsbench", "numba", "numpy", "pillow", "pywavelets", "scikit-image", "scipy", "torch")


@cache
def describe_machine() -> str:
    """The processor and system. It holds no host or user name, since results get published."""
    import cpuinfo

    facts = cpuinfo.get_cpu_info()
    return (
        f"{facts.get('brand_raw', platform.processor())}, {facts['count']} cores, {platform.system()} {facts['arch']}"
    )


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {library: version(library) for library in _LIBRARIES}
