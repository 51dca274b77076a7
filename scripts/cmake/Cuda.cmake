# Sets CUDAToolkit_FOUND, which is all that the tests' host shim needs, and DEW_WITH_CUDA if nvcc is to
# build the back end.
set(DEW_WITH_CUDA OFF)
if(NOT DEW_CUDA MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "DEW_CUDA is '${DEW_CUDA}'; use AUTO, ON or OFF")
elseif(DEW_CUDA STREQUAL "OFF")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(DEW_DEFAULT_ARCHITECTURES ON)
endif()

if(DEW_CUDA STREQUAL "ON")
  find_package(CUDAToolkit 12 REQUIRED)
else()
  find_package(CUDAToolkit 12 QUIET)
  # The sanitizers cannot see into device code.
  if(CUDAToolkit_FOUND AND NOT DEW_SANITIZE)
    include(CheckLanguage)
    check_language(CUDA)
  endif()
  if(NOT CUDAToolkit_FOUND OR DEW_SANITIZE OR NOT CMAKE_CUDA_COMPILER)
    message(STATUS "Building without the CUDA back end")
    return()
  endif()
endif()

set(DEW_WITH_CUDA ON)
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)
set(CMAKE_CUDA_RUNTIME_LIBRARY None) # the back end links it, so that other targets need not
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # CMake knows it from 3.25.2
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

set(DEW_CUDA_OPTIONS --expt-relaxed-constexpr -Xfatbin=-compress-all)
set(DEW_CARD_OPTIONS) # for the kernels that every card runs
set(cards ${CMAKE_CUDA_ARCHITECTURES})
if(DEW_DEFAULT_ARCHITECTURES)
  # They use nothing newer than sm_80, so one PTX is assembled for every card, and kept for later ones.
  set(cards sm_80,sm_90)
  # A driver that is older than the Toolkit refuses its PTX, so Blackwell gets real code where nvcc can make it.
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    string(APPEND cards ,sm_100,sm_120)
  endif()
  list(APPEND DEW_CARD_OPTIONS --gpu-architecture=compute_80 --gpu-code=${cards},compute_80)
endif()
# Two flash kernels spill a few words on Blackwell, and ptxas takes no option for one architecture alone.
if(NOT cards MATCHES "1[0-9][0-9]|all|native")
  list(APPEND DEW_CARD_OPTIONS -Xptxas=--warn-on-spills)
endif()
if(DEW_WERROR)
  list(APPEND DEW_CUDA_OPTIONS --Werror=all-warnings -Xptxas=--warning-as-error)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${DEW_CUDA_OPTIONS}>")
