"""The limits that keep a broken or hostile file from exhausting memory or time."""

from sba_infer.errors import InputError

MAX_ROW_CHARS = 4_000_000
MAX_ROW_LINES = 1_000
MAX_COLUMNS = 16_384  # as in Excel
MAX_DEPTH = 64  # of JSON, and of a workbook's XML
MAX_JSON_OBJECT_CHARS = 32_000_000
MAX_SHEET_ROWS = 1 << 20  # as in Excel
MAX_XML_ROW_BYTES = 16_000_000
MAX_XML_ELEMENTS = 1_000_000  # in one part of a workbook, apart from its rows and strings
# Real text packs about four times, so only a big file that also packs very well is refused.
FREELY_UNPACKED_BYTES = 64_000_000
MAX_PACKING_RATIO = 100


def check_row_size(where: str, characters: int) -> None:
    if characters > MAX_ROW_CHARS:
        raise InputError(
            f"{where}: the row is longer than the limit of {MAX_ROW_CHARS:,} characters. "
            "Shorten it, or check the file's line ends."
        )


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has more than the limit of {MAX_COLUMNS:,} columns. Remove those not needed."
        )


def check_unpacked_size(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREELY_UNPACKED_BYTES, MAX_PACKING_RATIO * packed):
        raise InputError(
            f"{name} unpacks to more than {FREELY_UNPACKED_BYTES // 10**6} MB and more than "
            f"{MAX_PACKING_RATIO} times its size, which is the limit. "
            "If you trust it, save it as an uncompressed text file."
        )
