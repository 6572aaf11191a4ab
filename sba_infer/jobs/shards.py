"""The files that --data names, and an output for each, which a second run does not make again.

A hidden record beside an output has its hash, and says what it was made from. It is written before
the output is moved in, and also describes the output being replaced. So wherever a run is killed,
the file that is there is known as ours, and as up to date or not.
"""

import hashlib
import json
import logging
import os
import platform
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sba_infer.data.table import NoRowsError
from sba_infer.errors import InputError, counted
from sba_infer.jobs.bulk import Job, Runner
from sba_infer.model import Model
from sba_infer.storage import Output, as_path, file_hash, is_same_file, new_file

log = logging.getLogger(__name__)

_RECORD = ".sba-record"
# A record has its output's hash, and lies where the mark of this kind is looked for.
_OUTPUT = Output("an output as a run left it", option="--out-dir", hashed_as="record")
_SHARED_DISK = "With --out-dir, every Ray node needs the shards and the folder at the same paths."


def list_shards(data: Sequence[Path], out: Path | None = None) -> list[Path]:
    """Returns the files to read, in order. Refuses an `out` that a later run would read."""
    if data.count(Path("-")) > 1:
        raise InputError("Standard input can be read only once. Give one - to --data.")
    folders = [path for path in data if as_path(path).is_dir() and str(path) != "-"]
    if out:
        _check_outside(out, {folder.resolve() for folder in folders}, "--out")
    shards = []
    for path in data:
        if not (path.exists() or str(path) == "-"):
            fault = "is a link that leads nowhere" if path.is_symlink() else "does not exist"
            raise InputError(f"{path} {fault}. Check the path.")
        if not (found := list(_files_in(path)) if path in folders else [path]):
            raise InputError(f"{path} is a folder with no data files.")
        shards += found
    return shards


def _check_outside(out: Path, folders: set[Path], option: str) -> None:
    if above := folders.intersection(Path(os.path.realpath(out)).parents):
        raise InputError(
            f"{out} is inside {min(above)}, where it would be read as data. "
            f"Choose another {option}."
        )


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=_natural):
        if path.name.startswith((".", "_")):  # Spark's _SUCCESS, checksums, and unfinished files
            continue
        if any(is_same_file(path, above) for above in path.parents):
            raise InputError(f"{path} is a link to a folder that holds it. Remove the link.")
        if path.is_dir():
            yield from _files_in(path)
        elif not is_same_file(path, Path("/dev/stdout")):  # the shell has just made it, for us
            yield path


def _natural(path: Path) -> tuple[list[int | str], str]:
    parts = re.split("([0-9]+)", path.name)
    return [int(part) if number % 2 else part for number, part in enumerate(parts)], path.name


def _name_outputs(data: Sequence[Path], folder: Path, suffix: str) -> dict[Path, Path]:
    """Names each output by its shard's path from the deepest folder that holds all `data`.

    The paths are absolute, since a worker has another current folder.
    """
    for path in list_shards(data):
        if str(path) == "-" or not path.is_file():
            raise InputError(
                f"--out-dir needs files that can be read again, and {path} is not one."
            )
    data = [path.resolve() if path.is_dir() else path.parent.resolve() / path.name for path in data]
    top = os.path.commonpath([path if path.is_dir() else path.parent for path in data])
    outputs = {shard: folder / f"{shard.relative_to(top)}{suffix}" for shard in list_shards(data)}
    given = set(data)
    for out in outputs.values():
        if Path(os.path.realpath(out)) in outputs:
            raise InputError(f"{out} is both a shard and an output. Choose another --out-dir.")
        _check_outside(out, given, "--out-dir")
        if not _OUTPUT.beside(out).exists():
            _OUTPUT.check(out)
    return outputs


def write_outputs(
    runner: Runner, job: Job, data: Sequence[Path], folder: Path
) -> Generator[tuple[int, bool], None, None]:
    """Writes the outputs that are missing or out of date. This process handles only their names.

    Yields each output's number of rows, and whether this run wrote it.
    """
    suffix = job.suffix if job.encodes else f".scores{job.suffix}"
    outputs = _name_outputs(data, as_path(folder).absolute(), suffix)
    yield from runner.map(partial(_write_output, job), list(outputs.items()))
    records = as_path(folder).absolute().rglob(f".*{_RECORD}")
    recorded = {path.with_name(path.name[1:].removesuffix(_RECORD)) for path in records}
    if absent := next((out for out in outputs.values() if not out.exists()), None):
        raise InputError(f"{absent} was written, but is not on this machine. {_SHARED_DISK}")
    if others := sorted(filter(Path.exists, recorded - {*outputs.values()})):
        log.warning(
            f"{folder} also has {counted(len(others), 'output')} that no shard of this run gives, "
            f"such as {others[0]}. Delete those that you no longer want."
        )


def _write_output(job: Job, model: Model, paths: tuple[Path, Path]) -> tuple[int, bool]:
    shard, out = paths
    if not shard.exists():
        raise InputError(f"{shard} is not on {platform.node()}. {_SHARED_DISK}")
    sources, record = _sources(job, model, shard), _read_record(out)
    for earlier in record.values():
        changed = [name for name in sources if earlier["sources"].get(name) != sources[name]]
        other, earlier["shard"] = Path(earlier["shard"]), str(shard)
        if not changed:
            if other != shard:  # it has moved, and a later change to it must not look like another
                with suppress(OSError):  # a finished folder may be read-only
                    _write_record(out, record, shard)
            return earlier["rows"], False
        if "input" in changed and not is_same_file(other, shard):
            raise InputError(
                f"{out} is the output of {other}, so that of {shard} will not replace it. "
                "Choose another --out-dir, or delete it if you no longer want it."
            )
        log.info("%s is out of date, by a change of %s", out, " and ".join(changed))
    _OUTPUT.check(out)
    with new_file(out, inputs=[shard]) as file:
        try:
            rows = job.write(Runner(model), job.rows([shard]), file)
        except NoRowsError as error:  # the header is all there is to write
            log.warning("%s Its output has no rows.", error)
            rows = 0
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        record[digest] = {"shard": str(shard), "rows": rows, "sources": sources}
        _OUTPUT.check(out)  # again, since the work may have been long
        _write_record(out, record, shard)
    return rows, True


def _sources(job: Job, model: Model, shard: Path) -> dict[str, object]:
    """Returns all that an output depends on."""
    bundle = model.pipeline.bundle
    deciding = [model.threshold, bundle.slope, bundle.intercept, list(model.checks)]
    return {
        "input": file_hash(shard),
        "model": [model.fingerprint, *([] if job.encodes else deciding)],
        "back end": model.backend,
        "precision": model.precision,
        "reading options": {name: value for name, value in vars(job.reading).items() if value},
    }


def _write_record(out: Path, record: dict[str, Any], shard: Path) -> None:
    with new_file(_OUTPUT.beside(out), inputs=[shard]) as file:
        file.write(json.dumps(record, indent=2).encode())


def _read_record(out: Path) -> dict[str, Any]:
    """Returns the entry for the file that is there now, by its hash, if that file is ours."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        record = json.loads(_OUTPUT.beside(out).read_bytes())
        return {(digest := file_hash(out)): record[digest]}
    return {}
