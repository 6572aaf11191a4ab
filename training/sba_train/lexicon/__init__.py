"""Computes the conflict check's lexicon. docs/conflicts.md says from what, and how to run it."""
