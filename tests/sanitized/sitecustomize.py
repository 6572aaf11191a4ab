"""On the path of .ci/sanitize, this gives every Python process the sanitized core."""

import os
import sys
from importlib.machinery import PathFinder


class SanitizedCore:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "sba_infer._native":
            return None
        if spec := PathFinder.find_spec(name, [os.environ["SBA_SANITIZED_CORE"]]):
            return spec
        raise ImportError("The sanitized core is not built.")  # or the installed one would serve


sys.meta_path.insert(0, SanitizedCore)
