#include "backend/cuda/runtime/nccl.h"

#include "base/shared_library.h"

namespace dew::cuda {

const Nccl& nccl() {
  static const Nccl loaded = [] {
    const SharedLibrary library("libnccl.so.2", "several GPUs need NCCL: add its folder to LD_LIBRARY_PATH");
    Nccl table{};
    library.find(table.error_string, "ncclGetErrorString");
    library.find(table.last_error, "ncclGetLastError");
    library.find(table.get_unique_id, "ncclGetUniqueId");
    library.find(table.init_rank, "ncclCommInitRank");
    library.find(table.destroy, "ncclCommDestroy");
    library.find(table.abort, "ncclCommAbort");
    library.find(table.get_async_error, "ncclCommGetAsyncError");
    library.find(table.group_start, "ncclGroupStart");
    library.find(table.group_end, "ncclGroupEnd");
    library.find(table.reduce, "ncclReduce");
    library.find(table.broadcast, "ncclBroadcast");
    return table;
  }();
  return loaded;
}

}  // namespace dew::cuda
