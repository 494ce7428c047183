"""Numba building blocks that the classical solvers and the networks share."""
