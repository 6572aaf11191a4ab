"""The build back end: scikit-build-core, with a compiler from PyPI where the machine has none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

ZIG = "ziglang==0.15.2"  # a whole Clang, with its linker and C++ library


def _has_compiler() -> bool:
    if os.environ.get("CXX"):
        return True
    if sys.platform == "win32":  # MSVC lacks vector extensions, and MinGW's GCC misaligns AVX
        return False
    # On macOS, c++ exists and fails until Xcode's tools are installed.
    found = filter(None, map(shutil.which, ("c++", "g++", "clang++")))
    return any(not subprocess.run([c, "--version"], capture_output=True).returncode for c in found)


NEEDS_ZIG = not _has_compiler()
if NEEDS_ZIG:
    os.environ["CMAKE_GENERATOR"] = "Ninja"
    os.environ["CMAKE_TOOLCHAIN_FILE"] = str(Path(__file__).with_name("zig.cmake"))


def _name_zig() -> None:
    if NEEDS_ZIG:
        try:
            import ziglang
        except ModuleNotFoundError:  # with --no-build-isolation
            sys.exit(f"There is no C++ compiler. Install GCC or Clang, or run: pip install {ZIG}")
        name = "zig.exe" if sys.platform == "win32" else "zig"
        os.environ["SBA_ZIG"] = Path(ziglang.__file__).with_name(name).as_posix()


def get_requires_for_build_wheel(config_settings: dict[str, str] | None = None) -> list[str]:
    return build.get_requires_for_build_wheel(config_settings) + [ZIG] * NEEDS_ZIG


def get_requires_for_build_editable(config_settings: dict[str, str] | None = None) -> list[str]:
    return build.get_requires_for_build_editable(config_settings) + [ZIG] * NEEDS_ZIG


def build_wheel(*arguments: object, **options: object) -> str:
    _name_zig()
    return build.build_wheel(*arguments, **options)


def build_editable(*arguments: object, **options: object) -> str:
    _name_zig()
    return build.build_editable(*arguments, **options)
