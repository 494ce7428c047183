"""Classical solvers, with their transforms and denoisers."""
