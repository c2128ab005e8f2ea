"""The command line: flags in, a call to the API, text out."""
