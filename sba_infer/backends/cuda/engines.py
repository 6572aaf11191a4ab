"""Stored TensorRT engines, each beside a record of what it was built from and for."""

import hashlib
import json
import platform
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda.backend import BATCH
from sba_infer.backends.cuda.driver import Gpu
from sba_infer.bundle import ENGINES, Bundle
from sba_infer.errors import FormatError, UnavailableError
from sba_infer.storage import check_version, is_unaltered, new_file, with_checksum
from sba_infer.system import command_line

VERSION = 1
SYSTEM = f"{platform.system()} {platform.machine()}".lower()
_HEADER = {"format": "sba-engine", "format_version": VERSION}


@dataclass(frozen=True)
class Record:
    graph: str  # the ONNX file's hash
    precision: str
    library: str  # with its version
    system: str
    architectures: list[str]
    max_batch: int
    max_tokens: int
    sha256: str  # of the engine

    @property
    def name(self) -> str:
        """Engines for other models, GPUs or versions can share the folder."""
        parts = (self.precision, self.library, self.system, *self.architectures, self.graph[:12])
        return "-".join(parts).replace(" ", "-")


def folder_of(bundle: Bundle, engine_dir: Path | None) -> Path:
    return engine_dir or bundle.path / ENGINES


def save(folder: Path, record: Record, engine: bytes) -> Path:
    """Two files cannot be replaced at once. So each build has its own, and the earlier go last."""
    path = folder / f"{record.name}-{record.sha256[:12]}.engine"
    earlier = [*folder.glob(f"{record.name}-*.json"), *folder.glob(f"{record.name}-*.engine")]
    with new_file(path.with_suffix(".json")) as record_file:
        record_file.write(with_checksum(_HEADER | asdict(record)))
        record_file.flush()  # a full disk must show before the engine is moved in
        with new_file(path) as engine_file:
            engine_file.write(engine)
    for each in earlier:
        if each.stem != path.stem:
            each.unlink(missing_ok=True)
    return path


def records(folder: Path, faults: list[str] | None = None) -> dict[Path, Record]:
    """By each engine's path. An unreadable record only adds to `faults`, so that others load."""
    found = {}
    for path in sorted(folder.glob("fp*-tensorrt*.json")):
        try:
            found[path.with_suffix(".engine")] = _read(path)
        except FormatError as error:
            if faults is not None:
                faults.append(str(error))
    return found


def _read(path: Path) -> Record:
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored["format_version"], VERSION)
        record = Record(*(stored[field.name] for field in fields(Record)))
        limits = (record.max_batch, record.max_tokens)
        if is_unaltered(stored) and record.name and all(type(n) is int and n > 0 for n in limits):
            return record
    except FormatError:
        raise
    except (LookupError, OSError, RecursionError, TypeError, ValueError):
        pass
    raise FormatError(f"{path} is damaged.")


def built_for(bundle: Bundle, options: LoadOptions) -> dict[Path, Record]:
    """Returns this model's engines in one precision, or raises with the command that builds one."""
    folder, graph = folder_of(bundle, options.engine_dir), bundle.graph_hash(options.precision)
    stored = records(folder, faults := list[str]())
    if found := {path: r for path, r in stored.items() if r.graph == graph and path.exists()}:
        return found
    faults.append(f"{folder} has no {options.precision} engine of this model.")
    raise UnavailableError(f"{' '.join(faults)} Run: {build_command(bundle, options)}")


def find(bundle: Bundle, options: LoadOptions, library: str, gpu: Gpu) -> tuple[Record, bytes]:
    """Returns the engine for this model and machine."""
    for path, record in built_for(bundle, options).items():
        rebuild = build_command(bundle, options, record.max_batch, record.max_tokens)
        same_software = (record.library, record.system) == (library, SYSTEM)
        if same_software and gpu.architecture in record.architectures:
            return record, read(path, record, rebuild)
    raise UnavailableError(
        f"{path} was built by {record.library} on {record.system} for "
        f"{', '.join(record.architectures)}, and this is {library} on {SYSTEM} with the "
        f"{gpu.name} ({gpu.architecture}). Run: {rebuild}"
    )


def read(path: Path, record: Record, rebuild: str = "sba-build") -> bytes:
    with suppress(OSError):
        if hashlib.sha256(engine := path.read_bytes()).hexdigest() == record.sha256:
            return engine
    raise FormatError(f"{path} is damaged or cannot be read. Run: {rebuild}")


def build_command(
    bundle: Bundle, options: LoadOptions, max_batch: int = BATCH, max_tokens: int | None = None
) -> str:
    given = {
        "--precision": options.precision,
        "--max-batch": max_batch != BATCH and max_batch,
        "--max-tokens": max_tokens != bundle.vocabulary().max_tokens and max_tokens,
        "--device": options.device,
        "--engine-dir": options.engine_dir,
    }
    words = (word for option in given.items() if option[1] for word in option)
    return command_line("sba-build", bundle.path, *words)
