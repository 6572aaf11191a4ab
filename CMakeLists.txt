cmake_minimum_required(VERSION 3.18...4.0)
project(sba_infer LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "sba-infer needs GCC or Clang: its kernel uses their vector extensions. "
                      "Unset CXX, and pip brings Clang if it finds neither.")
endif()

if(SBA_ZIG) # In the toolchain file, CMake's rules for Windows would overwrite these.
  set(CMAKE_CXX_ARCHIVE_CREATE "<CMAKE_AR> ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_CXX_ARCHIVE_FINISH "")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(native sba_infer/native)
# Contraction is off because the segmenter must round as pkuseg does, and the encoder must round
# the same way in every tile shape. The kernel asks for fused multiply-adds by name.
set(options -O3 -ffp-contract=off -Wall -Wextra)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${native}/*.cpp)
list(FILTER sources EXCLUDE REGEX "/kernel\\.cpp$")
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_native PRIVATE ${native})
target_compile_options(_native PRIVATE ${options})
target_link_libraries(_native PRIVATE Threads::Threads)

# The one kernel source is compiled once for each instruction set.
function(add_kernel name)
  add_library(kernel_${name} OBJECT ${native}/encoder/kernel.cpp)
  target_include_directories(kernel_${name} PRIVATE ${native})
  target_compile_definitions(kernel_${name} PRIVATE SBA_KERNELS=${name}_kernels)
  target_compile_options(kernel_${name} PRIVATE ${options} ${ARGN})
  target_link_libraries(_native PRIVATE kernel_${name})
endfunction()

add_kernel(generic)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" SBA_X86_64)
check_cxx_symbol_exists(__aarch64__ "" SBA_AARCH64)
if(SBA_X86_64)
  add_kernel(avx2 -mavx2 -mfma)
  add_kernel(avxvnni -mavx2 -mfma -mavxvnni)
  set(avx512 -mavx512f -mavx512bw -mfma $<$<BOOL:${SBA_ZIG}>:-mevex512>) # or Zig has no zmm registers
  add_kernel(avx512 ${avx512})
  add_kernel(avx512vnni ${avx512} -mavx512vnni)
elseif(SBA_AARCH64)
  if(SBA_ZIG) # which has its own names for CPUs
    add_kernel(dotprod -mcpu=baseline+dotprod)
  else()
    add_kernel(dotprod -march=armv8.2-a+dotprod)
  endif()
endif()

install(TARGETS _native LIBRARY DESTINATION sba_infer)
