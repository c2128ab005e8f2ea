"""The game as text: maps, and the sentences that it prints."""
