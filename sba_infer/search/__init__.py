"""Finding texts that mean the same among many: the index, and de-duplication."""
