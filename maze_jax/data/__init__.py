"""Records for any task: reading them in order, generating them, and keeping track of splits."""
