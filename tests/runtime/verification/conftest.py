"""Verification is tested on the same random processes as the solver."""

from runtime.solver.conftest import *  # noqa: F403
