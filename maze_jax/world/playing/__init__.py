"""Acting on a world model: planning with its predictions, and playing the plans."""
