"""Curves for TensorBoard, in a file for each epoch.

TensorBoard's own writer works in a thread, which dies with a traceback on a full disk. Whole files
also let a resumed run replace an epoch that it repeats, where that writer would draw it twice.
"""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

from sba_infer.publish import new_file


class Curves:
    def __init__(self) -> None:
        self._events = [Event(wall_time=time.time(), file_version="brain.Event:2")]

    def add(self, name: str, value: float, step: int) -> None:
        event = Event(wall_time=time.time(), step=step)
        event.summary.value.add(tag=name, simple_value=value)
        self._events.append(event)

    def save(self, folder: Path, epoch: int) -> None:
        with new_file(folder / f"events.out.tfevents.{epoch:05}") as file:
            writer = RecordWriter(file)
            for event in self._events:
                writer.write(event.SerializeToString())
