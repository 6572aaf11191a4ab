"""From a checkpoint to a bundle, and from a bundle to a TensorRT engine.

`export` and `build` are the public interface. The submodules are private.
"""

from sba_export.api import export
from sba_export.building import build

__all__ = ["build", "export"]
