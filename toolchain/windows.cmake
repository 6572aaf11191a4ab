# Cross-compiles for Windows, against the CPython in the folder that SBA_WINDOWS_PYTHON names.
include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
list(APPEND CMAKE_CXX_COMPILER -target x86_64-windows-gnu)
set(Python_INCLUDE_DIR "$ENV{SBA_WINDOWS_PYTHON}/include")
file(GLOB Python_LIBRARY "$ENV{SBA_WINDOWS_PYTHON}/libs/python3?*.lib")
set(NB_SUFFIX "$ENV{SETUPTOOLS_EXT_SUFFIX}") # or nanobind asks the Python that runs the build
