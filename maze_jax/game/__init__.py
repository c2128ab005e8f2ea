"""The game as its players meet it: sessions in its own JSON, players, their scores, and its HTTP API."""
