"""The benchmarks and the demo. Their commands are public; the modules are private."""

from pathlib import Path

# `python -m sba_bench.search` runs system/search.py, and so on.
__path__ = [*__path__, *(str(Path(__file__).with_name(part)) for part in ("accuracy", "system"))]
