"""Finding, reading and writing files. It parses no record."""
