"""Moved to sba_train.teacher."""

from sba_train.teacher import Teacher

__all__ = ["Teacher"]
