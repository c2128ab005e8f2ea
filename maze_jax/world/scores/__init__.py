"""From a world model's answers to figures."""
