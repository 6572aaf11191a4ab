# Compiles with the Clang of the ziglang wheel. build_backend.py names its program in SBA_ZIG.
set(CMAKE_CXX_COMPILER "$ENV{SBA_ZIG}" c++)
# Zig would otherwise compile for this very CPU, and the wheel might be copied to another.
# It compiles its C++ library anew for each kind of build, so CMake's own checks are of our kind.
set(CMAKE_CXX_FLAGS_INIT "-mcpu=baseline -O3 -s")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

# A machine with no compiler has no binutils either.
set(CMAKE_AR "$ENV{SBA_ZIG}" CACHE FILEPATH "" FORCE)
set(SBA_ZIG ON)
