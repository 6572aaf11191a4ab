"""Moved to sba_train.initialization."""

from sba_train.initialization.word_vectors import read_vectors

__all__ = ["read_vectors"]
