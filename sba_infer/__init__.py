"""Tell whether two short texts, Chinese or English, mean the same.

The names below are the public interface. The submodules are private.
"""

from sba_infer.errors import SbaError
from sba_infer.model import Model, load
from sba_infer.search.duplicates import deduplicate
from sba_infer.search.index import Index

__all__ = ["Index", "Model", "SbaError", "deduplicate", "load"]
