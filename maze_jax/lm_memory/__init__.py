"""A pretrained language model that answers questions from a world model's memory."""
