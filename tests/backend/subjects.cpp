#include "backend/subjects.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/unit_twins.h"
#include "support/catch.h"
#include "support/skip.h"

namespace dew::test {
namespace {

Subject on_cpu(const std::string& target, const cpu::Units& units, DType compute) {
  const auto make = [=] { return make_cpu_backend(target, units); };
  return {.name = make()->traits().hardware, .make = make, .compute = compute, .thread_counts = {1, 2, 3}};
}

void add_units(std::vector<Subject>& all, const cpu::Units& units, bool is_slow) {
  const auto add = [&](DType compute, std::function<bool(const Op&)> takes) {
    Subject& subject = all.emplace_back(on_cpu("", units, compute));
    subject.slow = is_slow;
    if (is_slow) subject.thread_counts = {2};
    subject.takes = std::move(takes);
  };
  add(DType::f32, [](const Op& op) {
    const auto* product = std::get_if<op::Matmul>(&op);
    return product != nullptr && product->rounds_a;
  });
  if (units.bf16 != nullptr) add(DType::bf16, [](const Op& op) { return flops_of(op) > 0; });
}

Subject on_gpu(const std::string& name, DType compute, CudaOptions options) {
  options.check_flash = false;
  return {.name = name, .make = [=] { return make_cuda_backend(options); }, .compute = compute};
}

}  // namespace

std::vector<Subject> subjects() {
  std::vector<Subject> all;
  for (const std::string& target : cpu_targets()) {
    all.push_back(on_cpu(target, {}, DType::f32));
    all.push_back(on_cpu(target, {}, DType::bf16));
    all.back().slow = target == "SCALAR";
  }
  for (const cpu::Bf16Unit* unit : cpu::bf16_units()) all.push_back(on_cpu("", {.bf16 = unit}, DType::bf16));
  if (!cuda_obstacle(0)) {
    all.push_back(on_gpu("cuda", DType::f32, {}));
    all.push_back(on_gpu("cuda", DType::bf16, {}));
    all.push_back(on_gpu("cuda without graphs or flash", DType::bf16, {.graphs = false, .flash = false}));
  }
  return all;
}

std::vector<Subject> variants() {
  std::vector<Subject> all;
  for (const cpu::Bf16Unit* unit : cpu::bf16_units()) add_units(all, {.bf16 = unit}, /*is_slow=*/false);
  for (const cpu::Int8Unit* unit : cpu::int8_units()) add_units(all, {.int8 = unit}, /*is_slow=*/false);
  for (const cpu::Units& twins : unit_twins()) add_units(all, twins, /*is_slow=*/true);
  if (!cuda_obstacle(0)) {
    all.push_back(on_gpu("cuda without wgmma", DType::bf16, {.wgmma = false}));
    all.back().takes = is_attention;
  }
  return all;
}

// The tests of ops and models pass on the CPU alone, so this one shows whether they also ran on a GPU.
TEST_CASE("a GPU is among the back ends under test") {
  if (const auto obstacle = cuda_obstacle(0)) return skip(*obstacle);
  CHECK(subjects().back().make()->traits().name == "cuda");
}

}  // namespace dew::test
