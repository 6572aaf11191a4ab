"""Misuses the core in a child process. Unless that fails, the sanitizer is not at work."""

import subprocess
import sys

# The array claims a value more than it has.
OVERFLOW = """
import numpy as np
from sba_infer import _native
short = np.lib.stride_tricks.as_strided(np.ones(1000, np.float32), (1, 1001), (4004, 4))
_native.pearson(short, short)
"""
# One thread writes over a text while another is in the core, which reads it without the GIL.
RACE = """
import ctypes, threading, numpy as np
from sba_infer import _native
tables = {"ranges": [0x10FFFF, 2, 0], "folds": [], "folded": [], "compositions": []}
normalizer = _native.Normalizer({name: np.int32(table) for name, table in tables.items()})
tokenizer = _native.Tokenizer(normalizer, None, (), (), (), 7, 4096, False, 2)
text = "a" * 4000
worker = threading.Thread(target=tokenizer.ids, args=((text,) * 100, 1))
worker.start()
while worker.is_alive():
    ctypes.memset(id(text) + 1000, ord("a"), 1000)
"""

sys.exit(subprocess.call([sys.executable, "-c", RACE if sys.argv[1] == "thread" else OVERFLOW]))
