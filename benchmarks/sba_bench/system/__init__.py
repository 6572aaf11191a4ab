"""The layers above the encoder: the service, bulk jobs, search and reading files."""
