file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX "^(backend/cuda|comm/mpi|http/curl|interop/onnx/module|io/parquet/module)/")

# Moves the sources that match `pattern` out of `sources`.
macro(dew_take name pattern)
  set(${name} ${sources})
  list(FILTER ${name} INCLUDE REGEX "${pattern}")
  list(REMOVE_ITEM sources ${${name}})
endmacro()

# Highway compiles most of these once for every instruction set, by including the file again.
dew_take(kernels "^backend/cpu/|/(ascii_scanner|logit_scans|q4_packing)[.]cpp$")
dew_take(hot "^(base|constraint.*|tokenizer(/(bpe|learn|normalize|pretokenize|unicode))?|io/(documents|file|image|table(/csv)?)|data/(text|table(/sort)?)|interop/blocks|infer/generate)/[^/]*$|^(interop/encoding|model/lora/low_rank)[.]cpp$")

add_library(core_settings INTERFACE)
target_include_directories(core_settings INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(core_settings INTERFACE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
set(libraries Iconv::Iconv JPEG::JPEG OpenSSL::Crypto PkgConfig::Highway PkgConfig::OpenBLAS PkgConfig::PCRE2
  PkgConfig::Utf8proc PkgConfig::WebP PkgConfig::Zip PkgConfig::Zstd PNG::PNG simdjson::simdjson TBB::tbb ZLIB::ZLIB
  ${CMAKE_DL_LIBS})

add_library(core_kernels OBJECT ${kernels})
set_target_properties(core_kernels PROPERTIES UNITY_BUILD OFF)
# Square roots then need no branch to set errno. No result changes.
target_compile_options(core_kernels PRIVATE ${DEW_HOT_FLAGS} ${DEW_KERNEL_FLAGS} -fno-math-errno)
add_library(core_hot OBJECT ${hot})
target_compile_options(core_hot PRIVATE ${DEW_HOT_FLAGS})
add_library(core STATIC ${sources} $<TARGET_OBJECTS:core_kernels> $<TARGET_OBJECTS:core_hot>)
foreach(target core core_hot core_kernels)
  target_link_libraries(${target} PUBLIC core_settings PRIVATE ${libraries})
endforeach()
foreach(target core core_hot)
  target_precompile_headers(${target} PRIVATE ${DEW_STANDARD_HEADERS} <nlohmann/json.hpp>)
  dew_group_by_layer(${target})
endforeach()
set_source_files_properties(base/version.cpp PROPERTIES COMPILE_DEFINITIONS DEW_VERSION="${PROJECT_VERSION}")

# A module is loaded on first use, so that no tool waits for its libraries as it starts, or needs them.
# `loader` is the source that loads it.
function(dew_module name loader library)
  add_library(dew-${name} MODULE ${ARGN})
  target_include_directories(dew-${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(dew-${name} PRIVATE ${library})
  set_target_properties(dew-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dew)
  add_dependencies(core dew-${name})
  string(TOUPPER ${name} upper)
  set_property(SOURCE base/version.cpp ${loader} APPEND PROPERTY COMPILE_DEFINITIONS
    DEW_${upper}_MODULE="lib/dew/libdew-${name}.so")
  install(TARGETS dew-${name} DESTINATION lib/dew)
endfunction()

dew_module(curl http/transport_module.cpp PkgConfig::Curl http/curl/module.cpp)
if(Parquet_FOUND)
  dew_module(parquet io/parquet/parquet.cpp Parquet::parquet_shared io/parquet/module/encoder.cpp io/parquet/module/module.cpp)
endif()
if(TARGET dew_onnx_library)
  dew_module(onnx interop/onnx/onnx_file.cpp dew_onnx_library interop/onnx/module/module.cpp)
endif()
if(MPI_C_FOUND)
  dew_module(mpi comm/launcher.cpp MPI::MPI_C comm/mpi/module.cpp)
endif()

# The CUDA back end stands apart, so that the tests can link its host build in its place.
if(DEW_WITH_CUDA)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS backend/cuda/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/absent/")
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS backend/cuda/*.cu)
  file(GLOB hopper_kernels CONFIGURE_DEPENDS backend/cuda/hopper/*.cu)
  list(REMOVE_ITEM kernels ${hopper_kernels})
  # Only sm_90a has wgmma, and no other card runs these.
  add_library(core_hopper OBJECT)
  dew_add_cuda_kernels(core_hopper ${hopper_kernels})
  set_target_properties(core_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(core_hopper PRIVATE --generate-code=arch=compute_90a,code=sm_90a -Xptxas=--warn-on-spills)
  target_link_libraries(core_hopper PRIVATE core_settings)

  add_library(core_cuda STATIC ${sources} $<TARGET_OBJECTS:core_hopper>)
  dew_group_by_layer(core_cuda)
  dew_add_cuda_kernels(core_cuda ${kernels})
  target_compile_options(core_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${DEW_CARD_OPTIONS}>")
  target_link_libraries(core_cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  set_property(SOURCE base/version.cpp APPEND PROPERTY COMPILE_DEFINITIONS DEW_WITH_CUDA)
else()
  add_library(core_cuda STATIC backend/cuda/absent/cuda_backend.cpp)
endif()
target_link_libraries(core_cuda PUBLIC core)
