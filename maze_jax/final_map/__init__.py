"""The task whose answer is the final map of a walk through any grid world, and the models that learn it."""
