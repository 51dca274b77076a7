#include "base/version.h"

namespace dew {

std::string_view version() {
  return DEW_VERSION;
}

std::string built_features() {
  return "cpu"
#ifdef DEW_WITH_CUDA
         " cuda"
#endif
#ifdef DEW_MPI_MODULE
         " mpi"
#endif
#ifdef DEW_ONNX_MODULE
         " onnx"
#endif
#ifdef DEW_PARQUET_MODULE
         " parquet"
#endif
      ;
}

}  // namespace dew
