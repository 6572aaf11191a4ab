"""Train an SBA model. `train` is the public interface; the submodules are private.

In the order of the work: settings, dataset, vocabulary, network, starts, losses, recipe, loop,
calibration, checkpoint. `api` runs them all.
"""

from sba_train.api import train

__all__ = ["train"]
