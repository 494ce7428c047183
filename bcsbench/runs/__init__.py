"""Experiments: planning their cases, running them and storing the results."""
