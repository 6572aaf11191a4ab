"""The HTTP service behind `sba serve`: its options. The submodules need the `serve` extra."""

from dataclasses import dataclass, field
from pathlib import Path

from sba_infer.errors import InputError

KEY_VARIABLE = "SBA_API_KEY"


@dataclass(frozen=True)
class ServiceOptions:
    """The options of `sba serve`, which docs/service.md describes."""

    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    index: Path | None = None
    min_score: float | None = None  # None for the index's own
    log: Path | None = None
    watch: bool = False
    allow_host: tuple[str, ...] = ()
    api_key: str | None = field(default=None, repr=False)
    max_bytes: int = 2_000_000
    max_texts: int = 2048  # OpenAI's limit, which its clients keep to
    max_queue: int = 8192

    @property
    def held_bytes(self) -> int:
        """How much a worker holds of unfinished bodies, and as much again of queued ones."""
        return 16 * max(self.max_bytes, 1_000_000)

    def __post_init__(self) -> None:
        key = self.api_key
        # An empty key is most often a secret that failed to arrive. It must not open the service.
        if key is not None and not (key and all("!" <= char <= "~" for char in key)):
            raise InputError(
                f"The API key, from --api-key or {KEY_VARIABLE}, is empty or cannot go in a "
                "header. Use ASCII letters, digits and punctuation, without spaces."
            )
        if self.min_score is not None and not -1 <= self.min_score <= 1:
            raise InputError(f"--min-score must be from -1 to 1, not {self.min_score:g}.")
        if self.index is None and (self.log or self.min_score is not None):
            option = "--log" if self.log else "--min-score"
            raise InputError(f"{option} is for /search, which needs --index.")
        if bad := [name for name in self.allow_host if "/" in name or not name]:
            raise InputError(f"--allow-host takes a name, such as faq.example.com, not {bad[0]!r}.")
        if not self.host:
            raise InputError("--host is empty. For every address, give 0.0.0.0.")
