"""Load time, resident memory and the peak in one call, each measured in a process of its own.

This file is also that process's script, so it imports nothing of the project at the top.
"""

import json
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any


def measure(job: dict[str, Any]) -> tuple[float, float]:
    """The seconds to import and load, and the megabytes resident after encoding job["texts"]."""
    seconds, megabytes = _in_child(job)
    return seconds, megabytes


def measure_call(job: dict[str, Any]) -> float | None:
    """`peak_beyond_output` for job["one_call"]."""
    megabytes: float | None = _in_child(job)
    return megabytes


def peak_beyond_output(encode: Callable[[list[str]], Any], texts: list[str]) -> float | None:
    """The megabytes that one call adds at its peak, less its vectors. None except on Linux."""
    # Small calls first bring in the pages of the model's tables, which are not this call's cost.
    # They get copies, so that whatever a call leaves attached to a str still counts.
    for first in range(0, len(texts), 256):
        encode(json.loads(json.dumps(texts[first : first + 256])))
    try:
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    except OSError:
        return None
    before = _peak_bytes()
    vectors = encode(texts)
    return float(_peak_bytes() - before - vectors.nbytes) / 1e6


def _peak_bytes() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def _in_child(job: dict[str, Any]) -> Any:
    from sba_infer.errors import SbaError

    command = [sys.executable, "-P", __file__]
    child = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True)
    if child.returncode:
        cause = (child.stderr.strip().splitlines() or [f"status {child.returncode}"])[-1]
        raise SbaError(f"The process that measures load time and memory failed: {cause}")
    return json.loads(child.stdout.splitlines()[-1])


def _load(job: dict[str, Any]) -> Any:
    if "backend" in job:
        import sba_infer

        options = ("backend", "precision", "threads", "device", "engine_dir")
        return sba_infer.load(job["bundle"], *(job[name] for name in options)).encode

    from sba_bench.stock import StockEncoder, StockTokenizer
    from sba_infer.bundle import Bundle

    bundle = Bundle(job["bundle"])
    tokenize = StockTokenizer(bundle, job["pkuseg"])
    graph = Path(job["graph"]).read_bytes()
    encoder = StockEncoder(graph, bundle.dimension, job["threads"], job["batch"])
    return lambda texts: encoder.run(encoder.pad(tokenize(texts)))


def _main() -> None:
    warnings.simplefilter("ignore")
    job = json.load(sys.stdin)
    start = time.perf_counter()
    encode = _load(job)
    seconds = time.perf_counter() - start
    if "one_call" in job:
        print(json.dumps(peak_beyond_output(encode, job["one_call"])))
        return
    for batch in job["texts"]:
        encode(batch)

    import psutil

    print(json.dumps([seconds, psutil.Process().memory_info().rss / 1e6]))


if __name__ == "__main__":
    _main()
