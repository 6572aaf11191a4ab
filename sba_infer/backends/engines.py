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
from sba_infer.storage import check_version, is_unaltered, new_file, with_checksum

VERSION = 1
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
    unaltered: bool = True  # not stored: whether its checksum held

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
    """Two files cannot be replaced at once. So each build has its own, and the earlier go last."""
    path = folder / f"{record.name}-{record.sha256[:12]}.engine"
    earlier = [each for each in folder.glob(f"{record.name}-*") if _OURS.fullmatch(each.name)]
    values = {key: value for key, value in asdict(record).items() if key != "unaltered"}
    with new_file(path.with_suffix(".json")) as record_file:
        record_file.write(with_checksum(_HEADER | values))
        record_file.flush()  # a full disk must show before the engine is moved in
        with new_file(path) as engine_file:
            engine_file.write(engine)
    for each in sorted(earlier, key=lambda each: each.suffix != ".json"):
        if each.stem != path.stem:
            each.unlink(missing_ok=True)
    return path


def records(folder: Path) -> dict[Path, Record]:
    """By each engine's path. One with an unreadable record is left out, so that others load."""
    return {path: found for path, found in _read_all(folder).items() if isinstance(found, Record)}


def _read_all(folder: Path) -> dict[Path, Record | FormatError]:
    found: dict[Path, Record | FormatError] = {}
    for path in sorted(folder.glob("fp*-tensorrt*.json")):
        try:
            found[path.with_suffix(".engine")] = _read(path)
        except FormatError as error:
            found[path.with_suffix(".engine")] = error
    return found


def _read(path: Path) -> Record:
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored["format_version"], VERSION)
        values = {key: value for key, value in stored.items() if key not in (*_HEADER, "checksum")}
        record = Record(**values, unaltered=is_unaltered(stored))
        limits = (record.max_batch, record.max_tokens)
        if record.name and all(type(limit) is int and limit >= 1 for limit in limits):
            return record
    except FormatError:
        raise
    except (LookupError, OSError, RecursionError, TypeError, ValueError):
        pass
    raise FormatError(f"{path} is damaged.")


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

    found = _read_all(folder)
    stored = {path: each for path, each in found.items() if isinstance(each, Record)}
    candidates = {path: each for path, each in stored.items() if each.precision == precision}
    if not candidates:
        unusable = [str(each) for each in found.values() if isinstance(each, FormatError)]
        unusable += [_altered(path) for path, each in stored.items() if not each.unaltered]
        other = next((each.precision for each in stored.values() if each.unaltered), None)
        hint = f"Ask for the {other} one that it has, or run" if other else "Run"
        absent = f"{folder} has no {precision} engine. {hint}: {build_command(bundle, settings)}"
        raise UnavailableError(" ".join([*unusable, absent]))
    path, record = min(
        candidates.items(), key=lambda item: (len(mismatches(item[1])), not item[0].exists())
    )
    rebuild = f"Run: {build_command(bundle, settings, record.max_batch, record.max_tokens)}"
    if faults := mismatches(record):
        raise UnavailableError(f"{path} was built {'; and '.join(faults)}. {rebuild}")
    if not record.unaltered:
        raise FormatError(f"{_altered(path)} {rebuild}")
    try:
        engine = path.read_bytes()
    except OSError as error:
        raise FormatError(f"{path} cannot be read: {error.strerror}. {rebuild}") from error
    if hashlib.sha256(engine).hexdigest() != record.sha256:
        raise FormatError(f"{path} is damaged: its hash is not the recorded one. {rebuild}")
    return record, engine


def _altered(engine: Path) -> str:
    return f"{engine.with_suffix('.json')} is damaged: its values do not match its checksum."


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
