"""Looking inside a world model, and beyond its training set."""
