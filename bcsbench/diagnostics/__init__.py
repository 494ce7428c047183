"""What a sensing matrix is like: coherence, restricted isometry, phase transition, and its fit to images."""
