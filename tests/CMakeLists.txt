if(DEW_FUZZ_WITH)
  add_subdirectory(fuzz)
  return()
endif()

find_package(Catch2 REQUIRED)
include(Catch)

# Optimising assertion macros costs minutes of compile time and gains nothing.
add_compile_options(-O0)
# A unity source includes whole paths, which would keep clones from sharing ccache's results.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC core Catch2::Catch2)
target_precompile_headers(test_support PRIVATE ${DEW_STANDARD_HEADERS} <nlohmann/json.hpp>
  ${CMAKE_CURRENT_SOURCE_DIR}/support/catch.h)
# Catch2 2 compiles its runner into the source that defines a macro before its header.
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "DEW_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";DEW_BIN_DIR=\"${PROJECT_BINARY_DIR}/bin\"")

# tests/tools/ runs the executables as processes; the other folders mirror libcore.
file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER unit_sources EXCLUDE REGEX "^(cuda_shim|support|tools)/")
# The op harness's inner loops.
file(GLOB hot_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} backend/reference/*.cpp
  backend/harness.cpp backend/op_case.cpp backend/unit_twins.cpp)
add_library(op_harness STATIC ${hot_sources})
target_link_libraries(op_harness PUBLIC test_support PkgConfig::Highway)
target_compile_options(op_harness PRIVATE -O1)
# These run on whatever subjects() lists, and each executable has its own list.
file(GLOB_RECURSE backend_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} backend/*.cpp)
list(REMOVE_ITEM backend_sources backend/subjects.cpp backend/shapes_test.cpp backend/units_test.cpp ${hot_sources})
list(APPEND backend_sources model/fixture.cpp model/gradient_check.cpp model/packing_test.cpp model/pytorch_test.cpp model/trial.cpp
  objective/encoder_objectives_test.cpp objective/pytorch_objectives_test.cpp objective/table_objectives_test.cpp
  objective/tuning_objectives_test.cpp)
list(REMOVE_ITEM unit_sources ${backend_sources} ${hot_sources})
add_library(backend_tests OBJECT ${backend_sources})
target_link_libraries(backend_tests PUBLIC op_harness)

add_executable(unit-tests ${unit_sources})
target_link_libraries(unit-tests PRIVATE backend_tests core_cuda PkgConfig::Highway PkgConfig::PCRE2 PkgConfig::Zstd)
catch_discover_tests(unit-tests PROPERTIES LABELS unit TIMEOUT 900 SKIP_REGULAR_EXPRESSION DEW_TEST_SKIPPED)

file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS tools/*.cpp)
add_executable(tool-tests ${tool_sources})
target_link_libraries(tool-tests PRIVATE test_support OpenSSL::SSL)
add_dependencies(tool-tests tools unit-tests)
if(MPI_C_FOUND)
  target_compile_definitions(tool-tests PRIVATE DEW_WITH_MPI)
endif()
catch_discover_tests(tool-tests PROPERTIES LABELS tools TIMEOUT 900 SKIP_REGULAR_EXPRESSION DEW_TEST_SKIPPED)

dew_group_by_layer(test_support op_harness backend_tests unit-tests tool-tests)
foreach(target backend_tests unit-tests tool-tests)
  target_precompile_headers(${target} REUSE_FROM test_support)
endforeach()

if(CUDAToolkit_FOUND AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_subdirectory(cuda_shim)
endif()
