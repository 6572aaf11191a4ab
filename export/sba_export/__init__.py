"""From a checkpoint to a bundle. `export` is the public interface; the submodules are private."""

from sba_export.api import export

__all__ = ["export"]
