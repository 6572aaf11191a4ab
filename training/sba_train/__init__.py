"""Trains an SBA model. `train` is the public interface, and the submodules are private.

`api` runs them in this order: settings, dataset, vocabulary, network, initialization, losses,
recipe, loop, calibration and checkpoint.
"""

from sba_train.api import train

__all__ = ["train"]
