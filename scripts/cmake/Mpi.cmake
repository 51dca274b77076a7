# Sets MPI_C_FOUND if the MPI module is to be built.
set(MPI_C_FOUND OFF)
if(NOT DEW_MPI MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "DEW_MPI is '${DEW_MPI}'; use AUTO, ON or OFF")
elseif(DEW_MPI STREQUAL "OFF")
  return()
endif()

find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND AND DEW_MPI STREQUAL "ON")
  message(FATAL_ERROR "MPI was not found; install Open MPI (libopenmpi-dev), or put its mpicc on PATH")
elseif(NOT MPI_C_FOUND)
  message(STATUS "Building without MPI")
endif()
