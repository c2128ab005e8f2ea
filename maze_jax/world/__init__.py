"""AGI Maze Prediction: from a map and actions, the position or the sentence observed."""
