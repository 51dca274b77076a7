if(DEW_FUZZ_WITH)
  add_subdirectory(fuzz)
  return()
endif()

find_package(Catch2 REQUIRED)
include(Catch)

# Optimising assertion macros costs minutes of compile time and gains nothing.
add_compile_options(-O0)
if(DEW_JOIN)
  # Joined sources are included by their whole paths, which would keep clones from sharing ccache's results.
  add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC core Catch2::Catch2)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "DEW_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";DEW_BIN_DIR=\"${PROJECT_BINARY_DIR}/bin\"")

# tests/tools/ runs the executables as processes; the other folders mirror libcore.
file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER unit_sources EXCLUDE REGEX "^(cuda_shim|support|tools)/")
# The op harness's inner loops.
file(GLOB hot_sources CONFIGURE_DEPENDS backend/reference/*.cpp backend/harness.cpp backend/op_case.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS -O2)
# These run on whatever subjects() lists, and each executable has its own list.
file(GLOB_RECURSE backend_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} backend/*.cpp)
list(REMOVE_ITEM backend_sources backend/subjects.cpp backend/shapes_test.cpp)
list(APPEND backend_sources model/fixture.cpp model/packing_test.cpp model/pytorch_test.cpp model/trial.cpp
  objective/pytorch_objectives_test.cpp)
list(REMOVE_ITEM unit_sources ${backend_sources})
add_library(backend_tests OBJECT ${backend_sources})
target_link_libraries(backend_tests PUBLIC test_support PkgConfig::Highway)

add_executable(unit-tests ${unit_sources})
target_link_libraries(unit-tests PRIVATE backend_tests core_cuda PkgConfig::Highway PkgConfig::PCRE2 PkgConfig::Zstd)
catch_discover_tests(unit-tests PROPERTIES LABELS unit TIMEOUT 900)

file(GLOB tool_sources CONFIGURE_DEPENDS tools/*.cpp)
add_executable(tool-tests ${tool_sources})
target_link_libraries(tool-tests PRIVATE test_support)
add_dependencies(tool-tests tools unit-tests)
if(MPI_C_FOUND)
  target_compile_definitions(tool-tests PRIVATE DEW_WITH_MPI)
endif()
catch_discover_tests(tool-tests PROPERTIES LABELS tools TIMEOUT 900)

foreach(target test_support backend_tests unit-tests tool-tests)
  dew_join(${target})
endforeach()

if(CUDAToolkit_FOUND AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_subdirectory(cuda_shim)
endif()
