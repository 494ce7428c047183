"""Sensing-matrix families."""
