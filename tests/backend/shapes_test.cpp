#include <set>

#include "backend/cases/cases.h"
#include "base/error.h"
#include "support/catch.h"

namespace dew::test {
namespace {

/// What check_shapes says, or "".
std::string complaint(const Op& op) {
  try {
    check_shapes(op);
  } catch (const InternalError& error) {
    return error.what();
  }
  return "";
}

/// Changes each operand of each case in turn. Returns the ops and the operands' places where that went
/// unnoticed.
std::set<std::string> unnoticed(const std::vector<Op>& ops, FunctionRef<void(Tensor&)> change) {
  std::set<std::string> missed;
  for (const Op& original : ops) {
    Op op = original;
    int place = 0;
    for_each_operand(op, [&](Tensor& tensor, op::Access) {
      const Tensor before = tensor;
      change(tensor);
      if (!complaint(op).starts_with(name_of(op))) missed.insert(fmt::format("{} {}", name_of(op), place));
      tensor = before;
      ++place;
    });
  }
  return missed;
}

Tensor f32(int64_t rows, int64_t cols) {
  return {.rows = rows, .cols = cols};
}

}  // namespace

TEST_CASE("an operand of the wrong size or type is refused") {
  std::vector<Op> ops;
  for (const Family& family : kFamilies) {
    for (const OpCase& example : cases_of(family, DType::bf16)) ops.push_back(example.op);
  }
  for (const Op& op : ops) REQUIRE(complaint(op).empty());

  using Names = std::set<std::string>;
  CHECK(unnoticed(ops, [](Tensor& x) { x.dtype = x.dtype == DType::u64 ? kF32 : DType::u64; }) == Names{});
  // What is left are the sizes that an op leaves free: logits, estimates and targets, tables, what is summed,
  // and the width of a product with packed weights, within their padding.
  CHECK(unnoticed(ops, [](Tensor& x) { ++x.cols; }) ==
        Names{"fill 0", "reduce 0", "cross_entropy 2", "cross_entropy 3", "kl_divergence 0",
              "kl_divergence 2", "kl_divergence 3", "regression 0", "regression 2", "regression 3",
              "logistic_mixture 2", "logistic_mixture 3", "gather 2", "gather 3", "matmul 0", "matmul 2",
              "matmul 3"});
  CHECK(unnoticed(ops, [](Tensor& x) { ++x.rows; }) == Names{"fill 0", "reduce 0", "sum_rows 0", "gather 0",
                                                             "scatter_add 2", "rope 2", "rope_backward 1",
                                                             "rope_backward 2"});
}

TEST_CASE("a shape error names the op and what is wrong") {
  const Tensor x = f32(6, 12);
  const op::Heads heads{.query = 2, .kv = 1, .dim = 3};
  CHECK(complaint(op::Matmul{.a = x, .b = f32(11, 4), .out = f32(6, 4)}) ==
        "matmul: b must be f32 [12, 4], not f32 [11, 4]");
  CHECK(complaint(op::Matmul{.a = x, .b = x, .out = x, .batch = 4}) ==
        "matmul: the batch must divide a's rows");
  CHECK(complaint(op::Matmul{.a = x, .b = f32(24, 12), .bias = f32(1, 12), .out = x, .batch = 2}) ==
        "matmul: a batch takes no bias");
  CHECK(complaint(op::Matmul{.a = x, .b = f32(12, 12), .out = x, .pre_activation = x}) ==
        "matmul: pre_activation needs an activation");
  CHECK(complaint(op::Norm{.x = x, .sum = x}) == "norm: sum must be absent");
  CHECK_THAT(complaint(op::Norm{.x = x, .residual = x}), contains("norm: sum must be f32 [6, 12]"));
  CHECK(complaint(op::Dropout{.rate = 1}) == "dropout: the rate must be in [0, 1)");
  CHECK(complaint(op::Rope{.qkv = x, .angles = f32(4, 3), .heads = heads}) ==
        "rope: a rotated head needs an even size");
  CHECK_THAT(complaint(op::Rope{.qkv = x, .q_gain = f32(1, 3), .heads = heads}),
             contains("rope: k_gain must be"));
  CHECK(complaint(op::Attention{.qkv = x, .heads = {.query = 3, .kv = 2, .dim = 2}}) ==
        "attention: key heads must divide query heads");
  CHECK(complaint(op::Attention{.qkv = x, .heads = heads, .length = 4}) ==
        "attention: the length must divide the rows");
  CHECK(complaint(op::CrossEntropy{.logits = x, .classes = 13}) ==
        "cross_entropy: the classes must fit in a row of logits");
  CHECK(complaint(op::Attention{.qkv = x, .heads = heads, .length = 3, .window = -1}) ==
        "attention: the window must not be negative");
  CHECK(complaint(op::KlDivergence{.logits = x, .teacher = f32(6, 11), .classes = 12}) ==
        "kl_divergence: the classes must fit in a row of logits");
  CHECK(complaint(op::KlDivergence{.logits = x, .temperature = 0}) ==
        "kl_divergence: the temperature must be positive");
  CHECK(complaint(op::LogisticMixture{.parameters = x, .components = 5}) ==
        "logistic_mixture: the components must fit in a row of parameters");
  CHECK(complaint(op::Normalize{.x = x, .out = x, .batch = 4}) ==
        "normalize: the batch must divide the rows");
}

TEST_CASE("attention's FLOPs count the pairs of query and key inside its window") {
  const int64_t window = GENERATE(0, 1, 4, 9, 20);
  const bool causal = GENERATE(false, true);
  int pairs = 0;
  for (int query = 0; query < 9; ++query) {
    for (int key = 0; key < (causal ? query + 1 : 9); ++key)
      pairs += window == 0 || std::abs(query - key) < window ? 1 : 0;
  }
  const op::Attention op{
      .qkv = f32(9, 15), .heads = {.dim = 5}, .length = 9, .causal = causal, .window = window};
  CHECK(flops_of(op) == Approx(2 * 2 * 5 * pairs));
}

}  // namespace dew::test
