"""PyTorch files of ours, which are written whole and checked when they are read."""

import io
import re
import stat
import warnings
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import torch
from torch.serialization import get_crc32_options, set_crc32_options

from sba_infer.bundle import check_version
from sba_infer.errors import FormatError
from sba_infer.publish import new_file


class Format(NamedTuple):
    name: str
    version: int
    called: str  # in messages
    remedy: str  # for a damaged file

    def write(self, path: Path, content: dict[str, Any]) -> None:
        # Through memory, since torch.save turns a full disk or Ctrl-C into a RuntimeError.
        archive, chosen = io.BytesIO(), get_crc32_options()
        set_crc32_options(True)
        try:
            torch.save({"format": self.name, "format_version": self.version, **content}, archive)
        finally:
            set_crc32_options(chosen)
        with new_file(path) as file:
            file.write(archive.getbuffer())

    def read(self, path: Path) -> dict[str, Any]:
        if not path.is_file():
            fault = f"is not a file, so not {self.called}" if path.exists() else "does not exist"
            raise FormatError(f"{path} {fault}. sba-train makes one.")
        with path.open("rb") as file:
            try:
                _check_parts(file)
                file.seek(0)
                with warnings.catch_warnings(action="ignore"):  # about other programs' pickles
                    stored = torch.load(file, map_location="cpu", weights_only=True)
            except Exception as error:  # of a dozen kinds, with advice to turn safety off
                if self.begins(path):
                    raise self.damaged(path, "it is cut short or altered") from error
                raise FormatError(f"{path} is not {self.called}, or is damaged.") from error
        if not isinstance(stored, dict) or stored.pop("format", None) != self.name:
            raise FormatError(f"{path} is a PyTorch file, but not {self.called}.")
        check_version(path, stored.pop("format_version", None), self.version)
        return stored

    def begins(self, path: Path) -> bool:
        """Whether the file starts as ours do, be the rest whole or not."""
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(512)
        return bool(re.match(rb"(?s)PK.*format.{0,16}" + re.escape(self.name.encode()), start))

    def damaged(self, path: Path, cause: str) -> FormatError:
        return FormatError(f"{path} is damaged: {cause}. {self.remedy}")


def _check_parts(file: BinaryIO) -> None:
    """The archive has a CRC-32 of each part, which torch.load does not look at."""
    with zipfile.ZipFile(file) as archive:
        # Nor would it read a part that is marked as a folder: the tensor would hold anything.
        marked = (p.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY for p in archive.infolist())
        if any(marked) or archive.testzip():
            raise zipfile.BadZipFile
