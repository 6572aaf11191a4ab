"""Texts in, groups out: de-duplication."""
