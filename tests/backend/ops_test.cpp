#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <set>
#include <utility>

#include "backend/cases/cases.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/harness.h"
#include "support/catch.h"

namespace dew::test {
namespace {

/// DEW_TEST_DEVICE=cuda keeps only the subjects on that device, so a missing GPU cannot pass unnoticed.
std::vector<Subject> wanted_subjects() {
  std::vector<Subject> wanted = subjects();
  std::ranges::copy(variants(), std::back_inserter(wanted));
  if (const char* device = std::getenv("DEW_TEST_DEVICE")) {
    std::erase_if(wanted, [&](const Subject& subject) { return subject.make()->traits().name != device; });
  }
  return wanted;
}

void check_family(const Family& family, DType compute) {
  std::vector<Subject> chosen = wanted_subjects();
  std::erase_if(chosen, [&](const Subject& subject) { return subject.compute != compute; });
  if (chosen.empty()) return;
  for (const OpCase& example : cases_of(family, compute)) {
    const Contents expected = expected_of(example);
    for (const Subject& subject : chosen) {
      if (subject.slow && example.is_large()) continue;
      if (subject.takes && !subject.takes(example.op)) continue;
      const std::string fault = find_fault(subject, example, expected);
      INFO(fmt::format("{} on {} in {}: {}\n{}", name_of(example.op), subject.name, name_of(compute),
                       example.name(), fault));
      CHECK(fault.empty());
    }
  }
}

/// Finite differences run the forward reference twice for each element that they try.
bool suits_differences(const OpCase& example) {
  int64_t elements = 0;
  for (const Tensor& tensor : example.tensors()) elements += tensor.size();
  return example.derivative && elements < 20'000 && flops_of(example.op) < 1e6;
}

template <class... Ops>
std::set<std::string_view> names_of(const std::variant<Ops...>& /*any*/) {
  return {Ops::kName...};
}

}  // namespace

// Run one family with `-c NAME`.
TEST_CASE("every op agrees with its float64 reference on every back end") {
  REQUIRE(!wanted_subjects().empty());
  for (const Family& family : kFamilies) {
    DYNAMIC_SECTION(family.name) {
      check_family(family, DType::f32);
      check_family(family, DType::bf16);
    }
  }
}

TEST_CASE("a back end gives zeroed aligned buffers and runs ops and transfers in order") {
  for (const Subject& subject : wanted_subjects()) {
    INFO(subject.name);
    const auto backend = subject.make();
    std::vector<float> host(1000, 7);
    const auto bytes = std::as_writable_bytes(std::span(host));
    const Buffer first = backend->allocate(std::ssize(bytes));
    const Buffer second = backend->allocate(std::ssize(bytes));
    CHECK(reinterpret_cast<uintptr_t>(second.get()) % kAlignment == 0);

    const Tensor x{.data = first.get(), .rows = 1, .cols = std::ssize(host)};
    const Tensor y{.data = second.get(), .rows = 1, .cols = std::ssize(host)};
    const Op add = op::Axpby{.x = x, .y = y, .out = y};
    const Op triple = op::Axpby{.x = y, .y = y, .out = y, .beta = 2};
    const Buffer workspace = backend->allocate(kAlignment + backend->workspace_bytes(add));
    const auto program = backend->prepare({add, triple}, workspace.get());
    for (const float value : {1.0F, 10.0F}) {
      std::fill(host.begin(), host.end(), value);
      backend->upload(x.data, bytes);
      program->run();
    }
    program->run_one(1);
    backend->download(bytes, y.data);
    CHECK(host == std::vector<float>(host.size(), (1 * 3 + 10) * 3 * 3));
  }
}

TEST_CASE("on the CPU a decoded row has the same bits alone and in a chunk") {
  constexpr int64_t kRows = 200;
  const op::Heads heads{.query = 2, .kv = 1, .dim = 8};
  const int64_t window = GENERATE(0, 5, 70);
  std::vector<float> qkv(kRows * heads.packed_width());
  for (size_t index = 0; index < qkv.size(); ++index) qkv[index] = Random(1).normal(index);
  std::vector<int32_t> starts(kRows);
  std::vector<int32_t> positions(kRows);
  std::iota(positions.begin(), positions.end(), 0);
  const auto backend = make_cpu_backend();
  const auto decode = [&](int64_t chunk) {
    std::vector<float> keys(kRows * heads.dim);
    std::vector<float> values(keys.size());
    std::vector<float> out(kRows * heads.query_width());
    std::vector<Op> ops;
    for (int64_t row = 0; row < kRows; row += chunk) {
      ops.emplace_back(
          op::DecodeAttention{.qkv = {&qkv[row * heads.packed_width()], kF32, chunk, heads.packed_width()},
                              .starts = {starts.data(), DType::i32, chunk, 1},
                              .positions = {&positions[row], DType::i32, chunk, 1},
                              .keys = {keys.data(), kF32, kRows, heads.dim},
                              .values = {values.data(), kF32, kRows, heads.dim},
                              .out = {&out[row * heads.query_width()], kF32, chunk, heads.query_width()},
                              .heads = heads,
                              .window = window});
    }
    backend->prepare(std::move(ops), nullptr)->run();
    return out;
  };
  CHECK(decode(1) == decode(kRows));
}

TEST_CASE("the harness notices a result that is slightly off") {
  const Subject subject = subjects().front();
  OpCase example("product", subject.compute);
  op::Matmul product{
      .a = example.normal({9, 40}), .b = example.normal({40, 7}), .out = example.blank({9, 7})};
  example.op = product;
  const Contents expected = expected_of(example);
  CHECK(find_fault(subject, example, expected).empty());

  product.alpha = 1.0001F;
  example.op = product;
  CHECK_THAT(find_fault(subject, example, expected), contains("tensor 2 (f32 [9, 7]) holds"));

  example.op = op::Fill{.out = {.rows = 1, .cols = 64, .value = product.out.value}};
  CHECK(find_fault(subject, example, expected) == "wrote outside tensor 2 (f32 [9, 7])");
}

TEST_CASE("every op has small cases and every backward op passes finite differences") {
  std::set<std::string_view> covered;
  std::set<std::string_view> differentiated;
  for (const Family& family : kFamilies) {
    for (const OpCase& example : cases_of(family, DType::f32)) {
      if (!example.is_large()) covered.insert(name_of(example.op));
      if (!suits_differences(example)) continue;
      differentiated.insert(name_of(example.op));
      const std::string fault = find_derivative_fault(example, expected_of(example));
      INFO(fmt::format("{}: {}\n{}", name_of(example.op), example.name(), fault));
      CHECK(fault.empty());
    }
  }
  CHECK(covered == names_of(Op()));
  std::set<std::string_view> backward = {"sum_rows",        "scatter_add",     "dropout",
                                         "cross_entropy",   "kl_divergence",   "regression",
                                         "sampled_softmax", "logistic_mixture"};
  for (const std::string_view name : covered) {
    if (name.ends_with("_backward")) backward.insert(name);
  }
  CHECK(differentiated == backward);
}

}  // namespace dew::test
