"""Load time and memory, which only a new process can show. This is also that process's script.

So it imports only the standard library at the top.
"""

import pickle
import pkgutil
import re
import resource
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any


def in_child(function: str, *arguments: object) -> Any:
    """The result of a function, named as "module:function", in a process of its own."""
    from sba_infer.errors import SbaError

    command = [sys.executable, "-P", "-m", __name__, function]
    child = subprocess.run(command, input=pickle.dumps(arguments), capture_output=True)
    if child.returncode:
        said = child.stderr.decode(errors="replace").strip() or f"status {child.returncode}"
        raise SbaError(f"The process that measures memory failed: {said.splitlines()[-1]}")
    return pickle.loads(child.stdout)


def resident_mb(pid: int | None = None) -> float:
    from sba_infer.errors import require

    return float(require("psutil", "train").Process(pid).memory_info().rss / 1e6)


def peak_mb() -> float:
    if sys.platform == "linux":  # where ru_maxrss starts from the parent's
        return (
            int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-6
        )
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def footprint(loader: bytes, batches: list[list[str]]) -> tuple[float, float]:
    """The seconds to import and load a model, and the megabytes resident after some use.

    The loader comes pickled, since it is unpickling that does its imports.
    """
    start = time.perf_counter()
    model = pickle.loads(loader)()
    seconds = time.perf_counter() - start
    for batch in batches:
        model.encode(batch)
    return seconds, resident_mb()


def peak_beyond_output(loader: Callable[[], Any], texts: list[str]) -> float | None:
    """The megabytes that one call adds at its peak, less its vectors. None except on Linux."""
    model = loader()
    # Small calls first bring in the pages of the model's tables, which are not this call's cost.
    # They get copies, so that whatever a call leaves attached to a str still counts.
    for first in range(0, len(texts), 256):
        model.encode([text.encode().decode() for text in texts[first : first + 256]])
    try:
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    except OSError:
        return None
    before = peak_mb()
    output_mb: float = model.encode(texts).nbytes / 1e6
    return peak_mb() - before - output_mb


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results, sys.stdout = sys.stdout.buffer, sys.stderr  # libraries print
    pickle.dump(pkgutil.resolve_name(sys.argv[1])(*pickle.load(sys.stdin.buffer)), results)
