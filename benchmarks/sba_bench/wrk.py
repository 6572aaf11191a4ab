"""Load from another process, by wrk."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path

from sba_infer.errors import UnavailableError, one_line

_SCRIPT = """
local requests, at = {}, 0

function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format("[%d, %f, %f, %f, %d, %d]", summary.requests, summary.duration / 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, e.status,
    e.connect + e.read + e.write + e.timeout))
end
"""


@dataclass(frozen=True)
class Load:
    responses: int
    seconds: float
    p50_ms: float
    p99_ms: float
    refusals: int  # responses with a status of 400 or more
    socket_errors: int


def find() -> str:
    if (program := shutil.which("wrk")) is None:
        raise UnavailableError("wrk is not installed. Debian and Homebrew have it by that name.")
    return program


def pin(pid: int, cpus: Set[int]) -> None:
    if cpus:
        os.sched_setaffinity(pid, cpus)


def write_bodies(bodies: Iterable[object], path: Path) -> Path:
    lines = (json.dumps(body, ensure_ascii=False, separators=(",", ":")) for body in bodies)
    path.write_text("\n".join(lines), encoding="utf-8", errors="replace")
    return path


def start(
    url: str, bodies: Path, connections: int, seconds: int, cpus: Set[int]
) -> subprocess.Popen[str]:
    """Each connection posts the next of the bodies as soon as it has its last answer."""
    (script := bodies.with_suffix(".lua")).write_text(_SCRIPT)
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"-s{script}"]
    return subprocess.Popen(
        [find(), *options, url, "--", bodies],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: pin(0, cpus),
    )


def finish(process: subprocess.Popen[str]) -> Load:
    output, _ = process.communicate()
    if process.returncode:
        raise UnavailableError(f"wrk failed: {one_line(output)}.")
    return Load(*json.loads(output.splitlines()[-1]))
