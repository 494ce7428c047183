"""Numba kernels behind the classical solvers."""
