#include "backend/subjects.h"

#include "backend/cuda/cuda_backend.h"
#include "cuda_shim/controls.h"

namespace dew::test {
namespace {

Subject on_shim(const std::string& name, DType compute, CudaOptions options, bool epilogues) {
  options.check_flash = false;
  const auto make = [=] {
    cuda::shim::settings.offers_epilogues = epilogues;
    return make_cuda_backend(options);
  };
  return {.name = name, .make = make, .compute = compute, .slow = true};
}

}  // namespace

/// In place of the unit tests' list.
std::vector<Subject> subjects() {
  // So little workspace makes general attention go in pieces.
  const CudaOptions fallbacks{.graphs = false, .flash = false, .attention_bytes = 32 << 10};
  return {on_shim("the shim", DType::f32, {}, /*epilogues=*/true),
          on_shim("the shim", DType::bf16, {}, /*epilogues=*/true),
          on_shim("the shim with every fallback", DType::bf16, fallbacks, /*epilogues=*/false)};
}

std::vector<Subject> variants() {
  Subject subject = on_shim("the shim without wgmma", DType::bf16, {.wgmma = false}, /*epilogues=*/true);
  subject.takes = is_attention;
  return {subject};
}

}  // namespace dew::test
