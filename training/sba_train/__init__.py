"""Train an SBA model. `train` is the public interface; the submodules are private."""

from sba_train.api import train

__all__ = ["train"]
