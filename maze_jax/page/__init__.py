"""The page of `maze-jax serve`. docs/page.md describes it.

The server keeps no game for the page. The browser holds the maze and the actions, and each request replays them.
"""
