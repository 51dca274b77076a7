# Defines the target dew_onnx_library if the ONNX module is to be built.
if(NOT DEW_ONNX MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "DEW_ONNX is '${DEW_ONNX}'; use AUTO, ON or OFF")
elseif(DEW_ONNX STREQUAL "OFF")
  return()
endif()

# Not find_package(ONNX): Debian 12's file for it stops CMake, since it lists libraries that are not packaged.
# A conda environment's compiler cannot use the system's library.
if(compiler_is_from_conda)
  set(onnx_places NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
endif()
find_path(ONNX_INCLUDE_DIR onnx/checker.h ${onnx_places})
find_library(ONNX_LIBRARY onnx ${onnx_places})
find_library(ONNX_PROTO_LIBRARY onnx_proto ${onnx_places})
pkg_check_modules(Protobuf QUIET IMPORTED_TARGET protobuf)

if(ONNX_INCLUDE_DIR AND ONNX_LIBRARY AND ONNX_PROTO_LIBRARY AND Protobuf_FOUND)
  add_library(dew_onnx_library INTERFACE IMPORTED)
  target_include_directories(dew_onnx_library INTERFACE ${ONNX_INCLUDE_DIR})
  target_compile_definitions(dew_onnx_library INTERFACE ONNX_NAMESPACE=onnx ONNX_ML=1)
  target_link_libraries(dew_onnx_library INTERFACE ${ONNX_LIBRARY} ${ONNX_PROTO_LIBRARY} PkgConfig::Protobuf)
elseif(DEW_ONNX STREQUAL "ON")
  message(FATAL_ERROR "The ONNX library (1.12 or later) or protobuf was not found; install libonnx-dev and "
    "libprotobuf-dev, or build in the conda environment of scripts/environment.yml")
else()
  message(STATUS "Building without ONNX")
endif()
