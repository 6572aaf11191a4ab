"""What is sent to a Ray worker, and what runs there. Workers share no disk with the command."""

import json
import pickle
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sba_infer.bundle import CONFIG, ENGINES, GRAPHS, Bundle
from sba_infer.errors import SbaError, TruncationWarning, one_line, require
from sba_infer.jobs.runners import Job
from sba_infer.model import Model, load


@dataclass(frozen=True)
class Parcel:
    """A bundle's files, and how to load them."""

    name: str
    files: dict[str, bytes]
    backend: str
    precision: str
    threads: int

    @classmethod
    def of(
        cls, bundle: Bundle, backend: str, precision: str, threads: int, engine_dir: Path | None
    ) -> "Parcel":
        unused = set(GRAPHS.values()) if backend == "native" else set()
        names = [name for name in bundle.files if name not in unused and Path(name).name == name]
        files = {name: bundle.read(name) for name in names}
        files[CONFIG] = json.dumps(bundle.config).encode()
        if backend == "tensorrt":
            for path in (engine_dir or bundle.path / ENGINES).glob("fp*-tensorrt*"):
                files[f"{ENGINES}/{path.name}"] = path.read_bytes()
        return cls(str(bundle.name), files, backend, precision, threads)

    def load(self) -> Model:
        # A model outlives its files, so they go now: Ray kills its actors without notice.
        with tempfile.TemporaryDirectory(prefix="sba-bundle-") as folder:
            Path(folder, ENGINES).mkdir()
            for name, data in self.files.items():
                Path(folder, name).write_bytes(data)
            try:
                return load(folder, self.backend, self.precision, self.threads)
            except SbaError as error:
                raise SbaError(str(error).replace(folder, self.name)) from error


class Answer(NamedTuple):
    number: int
    data: bytes
    warnings: set[str]
    error: str | None


class Worker:
    """A Ray Data actor, with one model. A batch is one row, which holds a pickled block."""

    def __init__(self, parcel: list[Any], job: Job) -> None:
        (self._parcel,) = parcel  # in a list, Ray leaves a reference as it is
        self._job = job
        self._model: Model | None = None

    def __call__(self, batch: Any) -> Any:
        number, block = unpack(batch)
        data, failure = b"", None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", TruncationWarning)
            # An error is sent back as an answer: raised, Ray would bury it in a traceback.
            try:
                if self._model is None:
                    self._model = self._load()
                data = self._job(self._model, block)
            except SbaError as error:
                failure = str(error)
            except Exception as error:
                failure = f"A Ray worker failed with {type(error).__name__}: {one_line(error)}."
        return pack(pickle.dumps(Answer(number, data, {str(w.message) for w in caught}, failure)))

    def _load(self) -> Model:
        parcel: Parcel = require("ray", "ray").get(self._parcel)
        try:
            return parcel.load()
        except SbaError as error:
            raise SbaError(f"A Ray worker cannot load the model: {error}") from error


def pack(pickled: bytes) -> Any:
    """Pickled, because a text may hold a lone surrogate, which Arrow's strings cannot."""
    arrow = require("pyarrow", "ray")
    return arrow.table({"pickled": arrow.array([pickled], arrow.large_binary())})


def unpack(batch: Any) -> Any:
    (cell,) = batch["pickled"]
    return pickle.loads(cell.as_buffer())
