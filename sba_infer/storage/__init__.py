"""What we store: which paths may be replaced, writes that are whole or absent, and manifests."""

from sba_infer.storage.manifests import (
    FolderFormat,
    StoredFolder,
    check_version,
    described,
    file_hash,
    is_unaltered,
    read_consistently,
    with_checksum,
)
from sba_infer.storage.outputs import (
    Output,
    StrPath,
    as_path,
    cache_folder,
    descriptor_of,
    is_same_file,
    unwritable_folder,
)
from sba_infer.storage.writing import new_file, new_folder

__all__ = [
    "FolderFormat",
    "Output",
    "StoredFolder",
    "StrPath",
    "as_path",
    "cache_folder",
    "check_version",
    "described",
    "descriptor_of",
    "file_hash",
    "is_same_file",
    "is_unaltered",
    "new_file",
    "new_folder",
    "read_consistently",
    "unwritable_folder",
    "with_checksum",
]
