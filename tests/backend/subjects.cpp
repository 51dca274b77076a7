#include "backend/subjects.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/unit_twins.h"
#include "support/catch.h"
#include "support/skip.h"

namespace dew::test {
namespace {

void add_cpu(std::vector<Subject>& all, const std::string& target, const cpu::Units& units) {
  const auto make = [=] { return make_cpu_backend(target, units); };
  for (const DType compute : {DType::f32, DType::bf16})
    all.push_back({.name = make()->traits().hardware,
                   .make = make,
                   .compute = compute,
                   .thread_counts = {1, 2, 3},
                   .only_units = units.bf16 != nullptr || units.int8 != nullptr});
}

Subject on_gpu(const std::string& name, DType compute, CudaOptions options) {
  options.check_flash = false;
  return {.name = name, .make = [=] { return make_cuda_backend(options); }, .compute = compute};
}

}  // namespace

std::vector<Subject> subjects() {
  std::vector<Subject> all;
  for (const std::string& target : cpu_targets()) add_cpu(all, target, {});
  const std::string best = cpu_targets().front();
  for (const cpu::Bf16Unit* unit : cpu::bf16_units()) add_cpu(all, best, {.bf16 = unit});
  for (const cpu::Int8Unit* unit : cpu::int8_units()) add_cpu(all, best, {.int8 = unit});
  for (const cpu::Units& twins : unit_twins()) add_cpu(all, best, twins);
  if (!cuda_obstacle(0)) {
    all.push_back(on_gpu("cuda", DType::f32, {}));
    all.push_back(on_gpu("cuda", DType::bf16, {}));
    all.push_back(on_gpu("cuda without wgmma", DType::bf16, {.wgmma = false}));
    all.push_back(on_gpu("cuda without graphs or flash", DType::bf16, {.graphs = false, .flash = false}));
  }
  return all;
}

// The tests of ops and models pass on the CPU alone, so this one shows whether they also ran on a GPU.
TEST_CASE("a GPU is among the back ends under test") {
  if (const auto obstacle = cuda_obstacle(0)) return skip(*obstacle);
  CHECK(subjects().back().make()->traits().name == "cuda");
}

}  // namespace dew::test
