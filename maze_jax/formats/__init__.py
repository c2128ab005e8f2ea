"""Text and bytes: maps, sentences, records, the one reader and the writers."""
