"""Stored TensorRT engines, each beside a record of what it was built from and for."""

import hashlib
import json
import platform
import re
import shlex
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda.backend import BATCH
from sba_infer.backends.cuda.driver import Gpu
from sba_infer.bundle import ENGINES, Bundle
from sba_infer.errors import FormatError, UnavailableError
from sba_infer.storage import check_version, is_unaltered, new_file, with_checksum

VERSION = 1
SYSTEM = f"{platform.system()} {platform.machine()}".lower()
_HEADER = {"format": "sba-engine", "format_version": VERSION}

# Engines, their records, timing caches, and the drafts that a killed build leaves.
_OURS = re.compile(r"(fp\d\d|timing)-tensorrt.*\.(engine|json|cache)|\..*\.partial|\.DS_Store")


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


def only_ours(folder: Path) -> bool:
    return folder.is_dir() and all(_OURS.fullmatch(entry.name) for entry in folder.iterdir())


def save(folder: Path, record: Record, engine: bytes) -> Path:
    """Two files cannot be replaced at once. So each build has its own, and the earlier go last."""
    path = folder / f"{record.name}-{record.sha256[:12]}.engine"
    earlier = [each for each in folder.glob(f"{record.name}-*") if _OURS.fullmatch(each.name)]
    with new_file(path.with_suffix(".json")) as record_file:
        record_file.write(with_checksum(_HEADER | asdict(record)))
        record_file.flush()  # a full disk must show before the engine is moved in
        with new_file(path) as engine_file:
            engine_file.write(engine)
    for each in sorted(earlier, key=lambda each: each.suffix != ".json"):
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


def find(bundle: Bundle, options: LoadOptions, library: str, gpu: Gpu) -> tuple[Record, bytes]:
    """The engine for this model and machine, or an error with the command that builds it."""
    folder, precision = folder_of(bundle, options.engine_dir), options.precision

    def mismatches(record: Record) -> list[str]:
        built_for = ", ".join(record.architectures)
        checks = {
            "from another model": record.graph == bundle.graph_hash(precision),
            f"by {record.library}, not {library}": record.library == library,
            f"on {record.system}, not {SYSTEM}": record.system == SYSTEM,
            f"for {built_for}, not the {gpu.name} ({gpu.architecture})": (
                gpu.architecture in record.architectures
            ),
        }
        return [fault for fault, fits in checks.items() if not fits]

    stored = records(folder, unreadable := list[str]())
    candidates = [path for path, each in stored.items() if each.precision == precision]
    if not candidates:
        other = next((each.precision for each in stored.values()), None)
        hint = f"Ask for the {other} one that it has, or run" if other else "Run"
        absent = f"{folder} has no {precision} engine. {hint}: {build_command(bundle, options)}"
        raise UnavailableError(" ".join([*unreadable, absent]))
    path = min(candidates, key=lambda path: (len(mismatches(stored[path])), not path.exists()))
    record = stored[path]
    rebuild = f"Run: {build_command(bundle, options, record.max_batch, record.max_tokens)}"
    if faults := mismatches(record):
        raise UnavailableError(f"{path} was built {'; and '.join(faults)}. {rebuild}")
    try:
        engine = path.read_bytes()
    except OSError as error:
        raise FormatError(f"{path} cannot be read: {error.strerror}. {rebuild}") from error
    if hashlib.sha256(engine).hexdigest() != record.sha256:
        raise FormatError(f"{path} is damaged: its hash is not the recorded one. {rebuild}")
    return record, engine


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
    words = (str(word) for option in given.items() if option[1] for word in option)
    return shlex.join(["sba-build", str(bundle.path), *words])
