"""Walks from the generator or from files, and their way into batches."""
