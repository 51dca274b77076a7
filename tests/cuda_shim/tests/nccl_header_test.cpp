#include "backend/cuda/runtime/nccl.h"
#include "support/catch.h"

#if __has_include(<nccl.h>)
#include <nccl.h>

namespace dew::test {
namespace {

using cuda::Nccl;

/// A type as dew's table spells it.
template <class T>
using Spelt = std::conditional_t<
    std::is_enum_v<T> && sizeof(T) == sizeof(int), int,
    std::conditional_t<
        std::is_same_v<T, ncclComm_t>, Nccl::Communicator,
        std::conditional_t<
            std::is_same_v<T, ncclComm_t*>, Nccl::Communicator*,
            std::conditional_t<std::is_same_v<T, ncclUniqueId>, Nccl::UniqueId,
                               std::conditional_t<std::is_same_v<T, ncclUniqueId*>, Nccl::UniqueId*,
                                                  std::conditional_t<std::is_same_v<T, ncclResult_t*>,
                                                                     Nccl::Result*, T>>>>>>;

template <class Result, class... Arguments>
auto respell(Result (*)(Arguments...)) -> Spelt<Result> (*)(Spelt<Arguments>...);

template <class Ours, class Theirs>
constexpr bool kMatches = std::is_same_v<Ours, decltype(respell(std::declval<Theirs*>()))>;

}  // namespace

TEST_CASE("the table of NCCL's functions matches NVIDIA's header") {
  CHECK(sizeof(Nccl::UniqueId) == sizeof(ncclUniqueId));
  CHECK(Nccl::kSuccess == ncclSuccess);
  CHECK(Nccl::kFloat32 == ncclFloat32);
  CHECK(Nccl::kUint8 == ncclUint8);
  CHECK(Nccl::kSum == ncclSum);
  CHECK(kMatches<decltype(Nccl::error_string), decltype(ncclGetErrorString)>);
  CHECK(kMatches<decltype(Nccl::get_unique_id), decltype(ncclGetUniqueId)>);
  CHECK(kMatches<decltype(Nccl::init_rank), decltype(ncclCommInitRank)>);
  CHECK(kMatches<decltype(Nccl::destroy), decltype(ncclCommDestroy)>);
  CHECK(kMatches<decltype(Nccl::abort), decltype(ncclCommAbort)>);
  CHECK(kMatches<decltype(Nccl::last_error), decltype(ncclGetLastError)>);
  CHECK(kMatches<decltype(Nccl::get_async_error), decltype(ncclCommGetAsyncError)>);
  CHECK(kMatches<decltype(Nccl::group_start), decltype(ncclGroupStart)>);
  CHECK(kMatches<decltype(Nccl::group_end), decltype(ncclGroupEnd)>);
  CHECK(kMatches<decltype(Nccl::reduce), decltype(ncclReduce)>);
  CHECK(kMatches<decltype(Nccl::broadcast), decltype(ncclBroadcast)>);
}

}  // namespace dew::test
#endif
