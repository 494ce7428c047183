"""A benchmark suite for block compressive sensing of images."""
