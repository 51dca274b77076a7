#include "backend/self_check.h"

#include <fmt/format.h>

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backend/check_model.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "cuda_shim/controls.h"
#include "support/catch.h"

namespace dew::test {
namespace {

using Tamper = std::function<void(Op&)>;

/// A back end that changes each op before it runs it.
class TamperingBackend final : public Backend {
 public:
  TamperingBackend(std::unique_ptr<Backend> inner, Tamper tamper)
      : inner_(std::move(inner)), tamper_(std::move(tamper)) {}

  const BackendTraits& traits() const override { return inner_->traits(); }
  Buffer allocate(int64_t bytes) override { return inner_->allocate(bytes); }
  void upload(void* to, std::span<const std::byte> from) override { inner_->upload(to, from); }
  void download(std::span<std::byte> to, const void* from) override { inner_->download(to, from); }
  int64_t workspace_bytes(const Op& op) const override { return inner_->workspace_bytes(op); }

  std::unique_ptr<Program> prepare(std::vector<Op> ops, std::byte* workspace) override {
    for (Op& op : ops) tamper_(op);
    return inner_->prepare(std::move(ops), workspace);
  }

 private:
  std::unique_ptr<Backend> inner_;
  Tamper tamper_;
};

template <class T, class Change>
void check_caught(std::unique_ptr<Backend> inner, std::string_view precision, Change change) {
  TamperingBackend faulty(std::move(inner), [&](Op& op) {
    if (T* typed = std::get_if<T>(&op)) change(*typed);
  });
  CHECK_THROWS_WITH(check_against_cpu(faulty, *make_cpu_backend()),
                    contains(fmt::format("its {} in {}", T::kName, precision)));
}

template <class T>
void check_caught_off_by_one_percent(float T::*setting) {
  check_caught<T>(make_cpu_backend(), "f32", [&](T& op) { op.*setting *= 0.99F; });
}

}  // namespace

TEST_CASE("the start-up check has every op that a GPU runs") {
  std::set<std::string_view> names;
  for (const Op& op : CheckModel(DType::bf16, 32, 8).ops) names.insert(name_of(op));
  CHECK(names.size() == std::variant_size_v<Op>);
}

TEST_CASE("a working GPU passes the start-up check with room to spare") {
  cuda::shim::Settings& settings = cuda::shim::settings;
  const cuda::shim::Settings usual = settings;
  for (const bool is_coarse : {false, true}) {
    // The fallbacks round twice, and truncation is the coarsest conversion to TF32.
    settings.offers_epilogues = !is_coarse;
    settings.uses_tf32 = is_coarse;
    const double fraction = check_against_cpu(*make_cuda_backend(), *make_cpu_backend());
    INFO("coarse: " << is_coarse);
    CHECK(fraction > 0.05);
    CHECK(fraction < 0.6);
  }
  settings = usual;
}

TEST_CASE("every CPU target serves as the start-up check's reference") {
  for (const std::string& target : cpu_targets()) {
    INFO(target);
    // Rounding to bf16 takes as much of the tolerance as it does on a GPU.
    CHECK(check_against_cpu(*make_cpu_backend(), *make_cpu_backend(target)) < 0.6);
  }
}

TEST_CASE("the start-up check sees any setting that is off by one percent") {
  check_caught_off_by_one_percent(&op::Matmul::alpha);
  check_caught_off_by_one_percent(&op::Matmul::beta);
  check_caught_off_by_one_percent(&op::Norm::epsilon);
  check_caught_off_by_one_percent(&op::Rope::epsilon);
  check_caught_off_by_one_percent(&op::RopeBackward::epsilon);
  check_caught_off_by_one_percent(&op::Dropout::rate);
  check_caught_off_by_one_percent(&op::KlDivergence::temperature);
  check_caught_off_by_one_percent(&op::LogisticMixture::lowest);
  check_caught<op::SparseAdamW>(make_cpu_backend(), "f32",
                                [](op::SparseAdamW& op) { op.adamw.rate *= 0.99F; });
  check_caught_off_by_one_percent(&op::Clip::max_norm);
  for (const auto setting : {&op::AdamW::rate, &op::AdamW::beta1, &op::AdamW::beta2, &op::AdamW::epsilon,
                             &op::AdamW::weight_decay})
    check_caught_off_by_one_percent(setting);
  check_caught_off_by_one_percent(&op::MuonMomentum::beta);
  for (const auto setting : {&op::MuonApply::rate, &op::MuonApply::shape_scale, &op::MuonApply::weight_decay})
    check_caught_off_by_one_percent(setting);
}

TEST_CASE("the start-up check sees faults that only bf16 has") {
  check_caught<op::Matmul>(make_cuda_backend(), "bf16", [](op::Matmul& op) {
    if (op.out.dtype == DType::bf16) op.alpha *= 1.01F;
  });
  check_caught<op::Norm>(make_cuda_backend(), "bf16", [](op::Norm& op) {
    if (op.out.dtype == DType::bf16) op.kind = op::NormKind::rms;
  });
  check_caught<op::AdamW>(make_cuda_backend(), "bf16", [](op::AdamW& op) { op.rounded = {}; });
  check_caught<op::SparseAdamW>(make_cuda_backend(), "bf16",
                                [](op::SparseAdamW& op) { op.adamw.rounded = {}; });
}

}  // namespace dew::test
