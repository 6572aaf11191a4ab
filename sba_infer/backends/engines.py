"""Stored TensorRT engines, each beside a record of what it was built from and for."""

import hashlib
import json
import platform
import re
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path

from sba_infer.backends import Settings
from sba_infer.backends.cuda import Gpu
from sba_infer.backends.gpu import BATCH
from sba_infer.bundle import ENGINES, Bundle
from sba_infer.errors import FormatError, UnavailableError
from sba_infer.publish import new_file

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


def this_system() -> str:
    return f"{platform.system()} {platform.machine()}".lower()


def folder_of(bundle: Bundle, engine_dir: Path | None) -> Path:
    return engine_dir or bundle.path / ENGINES


def only_ours(folder: Path) -> bool:
    return folder.is_dir() and all(_OURS.fullmatch(entry.name) for entry in folder.iterdir())


def save(folder: Path, record: Record, engine: bytes) -> Path:
    path = folder / f"{record.name}.engine"
    with new_file(path.with_suffix(".json")) as record_file, new_file(path) as engine_file:
        record_file.write(json.dumps(asdict(record), indent=2).encode() + b"\n")
        engine_file.write(engine)
    return path


def records(folder: Path) -> dict[Path, Record]:
    """By each engine's path. One with a damaged record is left out, so that others still load."""
    found = {}
    for path in sorted(folder.glob("fp*-tensorrt*.json")):
        try:
            record = Record(**json.loads(path.read_bytes()))
            if min(record.max_batch, record.max_tokens) >= 1 and record.name:
                found[path.with_suffix(".engine")] = record
        except (OSError, TypeError, ValueError):
            continue
    return found


def find(bundle: Bundle, settings: Settings, library: str, gpu: Gpu) -> tuple[Record, bytes]:
    """The engine for this model and machine, or an error with the command that builds it."""
    folder, precision = folder_of(bundle, settings.engine_dir), settings.precision
    graph, system = bundle.graph_hash(precision), this_system()

    def mismatches(record: Record) -> list[str]:
        checks = [
            (record.graph == graph, "from another model"),
            (record.library == library, f"by {record.library}, not {library}"),
            (record.system == system, f"on {record.system}, not {system}"),
            (
                gpu.architecture in record.architectures,
                f"for {', '.join(record.architectures)}, not the {gpu.name} ({gpu.architecture})",
            ),
        ]
        return [fault for fits, fault in checks if not fits]

    stored = records(folder)
    candidates = {path: each for path, each in stored.items() if each.precision == precision}
    if not candidates:
        other = next((each.precision for each in stored.values()), None)
        hint = f"Ask for the {other} one that it has, or run" if other else "Run"
        raise UnavailableError(
            f"{folder} has no {precision} engine. {hint}: {build_command(bundle, settings)}"
        )
    path, record = min(candidates.items(), key=lambda item: len(mismatches(item[1])))
    rebuild = f"Run: {build_command(bundle, settings, record.max_batch, record.max_tokens)}"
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
    bundle: Bundle, settings: Settings, max_batch: int = BATCH, max_tokens: int | None = None
) -> str:
    words: list[object] = ["sba-build", bundle.path, "--precision", settings.precision]
    if max_batch != BATCH:
        words += ["--max-batch", max_batch]
    if max_tokens and max_tokens < bundle.vocabulary().max_tokens:
        words += ["--max-tokens", max_tokens]
    if settings.device:
        words += ["--device", settings.device]
    if settings.engine_dir:
        words += ["--engine-dir", settings.engine_dir]
    return shlex.join(map(str, words))
