"""Texts in, groups out: de-duplication and clustering."""
