"""Measurements as files: taking them, and recovering an image from ours or from a real camera's."""
