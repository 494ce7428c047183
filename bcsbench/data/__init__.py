"""Images, datasets and the statistics of natural blocks."""
