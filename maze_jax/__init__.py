"""Maze worlds and the neural networks that learn them, in JAX."""

__version__ = "0.1.0"
