"""The former name of `cells`, until its importers have moved."""

from sba_infer.data.cells import Row, as_text, column, share, trimmed

__all__ = ["Row", "as_text", "column", "share", "trimmed"]
