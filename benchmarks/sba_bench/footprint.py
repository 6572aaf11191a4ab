"""Load time and resident memory, each measured in a process of its own.

This file is also that process's script, so it imports nothing of the project at the top.
"""

import json
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import Any


def measure(job: dict[str, Any]) -> tuple[float, float]:
    """The seconds to import and load, and the megabytes resident after encoding job["texts"]."""
    from sba_infer.errors import SbaError

    command = [sys.executable, "-P", __file__]
    child = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True)
    if child.returncode:
        cause = (child.stderr.strip().splitlines() or [f"status {child.returncode}"])[-1]
        raise SbaError(f"The process that measures load time and memory failed: {cause}")
    seconds, megabytes = json.loads(child.stdout.splitlines()[-1])
    return seconds, megabytes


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
    for batch in job["texts"]:
        encode(batch)

    import psutil

    print(json.dumps([seconds, psutil.Process().memory_info().rss / 1e6]))


if __name__ == "__main__":
    _main()
