"""The model-free baseline: a recurrent policy, trained by PPO."""
