"""AlphaMaze's text: its words, prompts and replies written on the device, and the reading of them."""
