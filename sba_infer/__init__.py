"""Tell whether two short texts, Chinese or English, mean the same.

The names below are the public interface. The submodules are private.
"""

try:
    import sba_infer._native  # noqa: F401
except ModuleNotFoundError:
    raise ImportError(
        f"sba_infer was imported from {__path__[0]}, which lacks the compiled core. If that is a "
        "clone, start Python in another folder, or run `pip install --editable .` in the clone."
    ) from None

from sba_infer.errors import SbaError
from sba_infer.grouping.clusters import cluster
from sba_infer.grouping.duplicates import deduplicate
from sba_infer.model import Model, load
from sba_infer.search.index import Index

__all__ = ["Index", "Model", "SbaError", "cluster", "deduplicate", "load"]
