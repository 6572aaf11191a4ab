"""Two Ray nodes on loopback, with one CPU each, for the bulk benchmark and the tests.

This file is also the script of the process that holds them.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sba_infer.errors import UnavailableError, require
from sba_infer.jobs.ray import private_settings


@dataclass(frozen=True)
class Nodes:
    address: str
    environment: dict[str, str]  # for a command that joins them
    holder: Any  # a psutil.Process, from which all of theirs descend
    second: Any  # the raylet of the node that is not the head

    def processes(self) -> list[Any]:
        return list(self.holder.children(recursive=True))

    def add(self, cpus: int) -> None:
        """Starts another node, as an autoscaler would."""
        print(cpus, file=self.holder.stdin, flush=True)


@contextmanager
def two_nodes() -> Iterator[Nodes]:
    psutil = require("psutil", "train")
    with private_settings() as (folder, settings):
        environment = {
            **os.environ,
            **settings,
            "RAY_TMPDIR": str(folder),
            # A cluster that ray.init did not start reports even that reporting is off.
            "RAY_USAGE_STATS_REPORT_URL": "",
        }
        log = folder / "nodes.log"
        with log.open("w") as errors:
            holder = psutil.Popen(
                [sys.executable, "-P", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                cwd=folder,
                text=True,
            )
        with holder:
            try:
                if not (started := holder.stdout.readline().split()):
                    raise UnavailableError(f"Ray's nodes did not start: {log.read_text()[-2000:]}")
                yield Nodes(started[0], environment, holder, psutil.Process(int(started[1])))
            finally:
                kill(holder)


def kill(parent: Any) -> None:
    """Ends a process and its descendants at once, as a power cut would."""
    psutil = require("psutil", "train")
    with suppress(psutil.NoSuchProcess):
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _main() -> None:
    cluster = require("ray.cluster_utils", "ray").Cluster()
    node = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "object_store_memory": 200 << 20}
    # By default, Ray takes up to half a minute to give a node up for dead.
    checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
    cluster.add_node(**node, include_dashboard=False, no_monitor=True, _system_config=checks)
    second = cluster.add_node(**node)
    print(cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
    for line in sys.stdin:  # it ends when the parent does
        cluster.add_node(**node | {"num_cpus": int(line)}, wait=False)


if __name__ == "__main__":
    _main()
