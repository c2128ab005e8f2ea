"""Players of the hidden game that are trained: the explorer, and PPO as its model-free baseline."""
