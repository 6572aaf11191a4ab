"""Tell whether two short texts, Chinese or English, mean the same.

The names below are the public interface. The submodules are private.
"""

from sba_infer.errors import SbaError
from sba_infer.model import Model, load

__all__ = ["Model", "SbaError", "load"]
