"""How the explorer is taught: games on the device, and labels from their true mazes."""
