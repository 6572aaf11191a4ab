"""python -m sba_export.compact CHECKPOINT FOLDER writes a ready-made model as it ships."""

import logging
import sys
from pathlib import Path

from sba_export.writing import write_bundle
from sba_train.checkpoint import Checkpoint

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    checkpoint, folder = map(Path, sys.argv[1:])
    write_bundle(Checkpoint.load(checkpoint), checkpoint, folder, compact=True)
