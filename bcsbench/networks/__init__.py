"""What all networks share: the model interface, weights files and inference."""
