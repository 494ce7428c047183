from bcsbench.conformance import *  # noqa: F403
