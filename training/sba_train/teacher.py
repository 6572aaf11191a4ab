"""A sentence-transformers model to learn from, and the cache of its vectors."""

import hashlib
import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from sba_infer.arrays import Floats
from sba_infer.errors import UnavailableError, require
from sba_train.network import autocast, training_device
from sba_train.settings import cache_folder

log = logging.getLogger(__name__)

CHUNK = 2048  # texts that are encoded, and saved, at a time


class Teacher:
    """It is loaded only if the cache lacks a text."""

    def __init__(self, name: str) -> None:
        folder = Path(name).expanduser()
        self.name = str(folder.resolve()) if folder.is_dir() else name
        # A folder's model can be trained on and saved again under the same name.
        files = sorted(p for p in folder.rglob("*") if p.is_file()) if folder.is_dir() else []
        stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        self._identity = hashlib.sha256(repr((self.name, stamps)).encode()).hexdigest()

    def encode(self, texts: Sequence[str]) -> Floats:
        """Vectors of unit length. The cache holds hashes of the texts, never the texts."""
        path = cache_folder() / "teachers" / f"{self._identity}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            try:
                return self._through_cache(path, texts)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    raise
            log.warning("%s is damaged, and is made again.", path)
            path.unlink(missing_ok=True)
            return self._through_cache(path, texts)
        except sqlite3.DatabaseError as error:
            raise UnavailableError(
                f"The teacher's cache {path} could not be written: {error}. Make room, or name "
                "another folder in SBA_CACHE_DIR."
            ) from error

    def _through_cache(self, path: Path, texts: Sequence[str]) -> Floats:
        keys = {text: hashlib.sha256(text.encode(errors="replace")).digest()[:16] for text in texts}
        with closing(sqlite3.connect(path, timeout=600)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (text BLOB PRIMARY KEY, vector BLOB)")

            def cached(text: str) -> Any:
                query = "SELECT vector FROM vectors WHERE text = ?"
                return cache.execute(query, (keys[text],)).fetchone()

            missing = sorted((text for text in keys if not cached(text)), key=len)
            if missing:
                log.info(f"Encoding {len(missing):,} texts with {self.name}.")
            for first in tqdm(range(0, len(missing), CHUNK), "Teacher", leave=False, disable=None):
                chunk = missing[first : first + CHUNK]
                rows = zip(map(keys.get, chunk), map(bytes, self.run(chunk)), strict=True)
                with cache:
                    cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
            halves = np.frombuffer(b"".join(cached(text)[0] for text in texts), np.float16)
        return halves.reshape(len(texts), -1).astype(np.float32)

    def run(self, texts: Sequence[str]) -> Any:
        """Encodes without the cache."""
        model = self._model
        valid = [text.encode(errors="replace").decode() for text in texts]  # no lone surrogates
        with autocast(training_device()):
            vectors = model.encode(
                valid, batch_size=128, normalize_embeddings=True, show_progress_bar=False
            )
        return vectors.astype(np.float16)

    @cached_property
    def _model(self) -> Any:
        load = require("sentence_transformers", "teacher").SentenceTransformer
        try:
            return load(self.name)
        except Exception as error:  # the hub's client and the model's loader share no base class
            cause = str(error).strip().split("\n")[0]
            raise UnavailableError(
                f"The teacher {self.name} could not be loaded ({cause}). Give the hub name or the "
                "folder of a sentence-transformers model."
            ) from error
