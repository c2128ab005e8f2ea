"""The explorer: a player with a learned world model. docs/explorer.md describes it.

Only `training/` and `picture.py` may import the environment. All else knows the game from the network's weights.
"""
