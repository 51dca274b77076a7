#include "checkpoint/derived.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "support/byte_vocabulary.h"
#include "support/catch.h"
#include "support/checkpoints.h"
#include "support/scratch.h"
#include "support/thread_scope.h"

namespace dew::test {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();

SampleCheckpoint sample_at(int64_t step) {
  return {.tensors = {{"a", normal_values(1001, step)},
                      {"b", {-0.0F, kLargest, step == 1 ? 0x1p24F : 1.0F}},
                      {"empty", {}},
                      {"optimizer.a", normal_values(50, 9)}},
          .step = step,
          .state = fmt::format(R"({{"tokens":{}0,"validation_loss":2.5,"best":[1.5]}})", step)};
}

std::vector<float> values_of(const Path& path, const std::string& name) {
  const Checkpoint checkpoint(path);
  std::vector<float> values;
  read_group(checkpoint, {checkpoint.find(name), 1}, values);
  return values;
}

Path save_with(const Path& path, const std::string& config, const std::string& eos = "<eos>") {
  SampleCheckpoint sample = sample_at(1);
  save_checkpoint(path,
                  {.config = config,
                   .codec = Tokenizer::parse(byte_vocabulary(257, eos), "bytes"),
                   .other_metadata = {{"from_a_newer_dew", "kept"}}},
                  sample.views());
  return path;
}

TEST_CASE("An average is the rounded exact mean in any order and chunk and thread count", "[derived]") {
  const Scratch scratch;
  for (const int step : {1, 2, 3}) sample_at(step).save(scratch / std::to_string(step));
  average_checkpoints(std::vector{scratch / "1", scratch / "2", scratch / "3"}, scratch / "mean");

  const std::vector terms = {normal_values(1001, 1), normal_values(1001, 2), normal_values(1001, 3)};
  std::vector<float> expected(1001);
  for (size_t index = 0; index < expected.size(); ++index) {
    expected[index] = static_cast<float>((double{terms[0][index]} + terms[1][index] + terms[2][index]) / 3);
  }
  CHECK(values_of(scratch / "mean", "a") == expected);
  // Sums in float would give infinity, and lose both ones.
  CHECK(values_of(scratch / "mean", "b") == std::vector{0.0F, kLargest, 5592406.0F});
  CHECK(std::signbit(values_of(scratch / "mean", "b")[0]));

  const Checkpoint mean(scratch / "mean");
  CHECK(!mean.has_optimizer_state());
  CHECK(mean.info().step == 3);
  CHECK(mean.info().state == R"({"tokens":30,"averaged_steps":[1,2,3]})");

  const ThreadScope threads(3);
  for (const int64_t chunk : {7, 1001, 1002}) {
    average_checkpoints(std::vector{scratch / "3", scratch / "1", scratch / "2"}, scratch / "other", chunk);
    for (const char* name : {"a", "b"}) {
      CHECK(values_of(scratch / "other", name) == values_of(scratch / "mean", name));
    }
  }
}

TEST_CASE("Models that do not belong together are not averaged", "[derived]") {
  const Scratch scratch;
  const Path first = save_with(scratch / "first", R"({"model":{"heads":2,"dropout":0},"train":{"steps":5}})");
  const auto average_with = [&](const Path& second) {
    average_checkpoints(std::vector{first, second}, scratch / "mean");
  };
  CHECK_THROWS_WITH(average_with(save_with(scratch / "second", R"({"model":{"heads":4}})")),
                    contains("first and ") && contains("second") && contains("model.heads is 2 and 4"));
  CHECK_THROWS_WITH(average_with(save_with(scratch / "second", R"({"model":{"heads":2}})", "<end>")),
                    contains("the tokenizer is"));
  CHECK(!scratch.has("mean"));
  CHECK_NOTHROW(average_with(
      save_with(scratch / "second", R"({"model":{"heads":2,"dropout":0.1},"train":{"steps":9}})")));

  SampleCheckpoint sample = sample_at(1);
  sample.save(scratch / "first");
  sample.tensors["c"] = {1};
  sample.save(scratch / "second");
  CHECK_THROWS_WITH(average_with(scratch / "second"), contains("the number of weights is 3 and 4"));
  sample.tensors.erase("a");
  sample.save(scratch / "second");
  CHECK_THROWS_WITH(average_with(scratch / "second"), contains("has no tensor a"));
}

TEST_CASE("A copy has the same bytes and a weights-only one drops what a resume needs", "[derived]") {
  const Scratch scratch;
  copy_checkpoint(Checkpoint(save_with(scratch / "newer", "{}")), scratch / "copy", /*weights_only=*/false);
  CHECK((scratch.read("copy") == scratch.read("newer")));
  CHECK(Checkpoint(scratch / "copy").info().other_metadata.at("from_a_newer_dew") == "kept");

  sample_at(4).save(scratch / "model");
  copy_checkpoint(Checkpoint(scratch / "model"), scratch / "model", /*weights_only=*/true);
  const Checkpoint light(scratch / "model");
  CHECK(!light.has_optimizer_state());
  CHECK(light.info().state == R"({"tokens":40,"validation_loss":2.5})");
  CHECK(values_of(scratch / "model", "a") == normal_values(1001, 4));
}

TEST_CASE("A model in another format is read in chunks that cut its tensors", "[derived]") {
  const std::vector<float> stored = normal_values(10, 1);
  const Scratch scratch;
  SampleCheckpoint{.tensors = {{"a", stored}}}.save(scratch / "model");
  const Checkpoint foreign("foreign", {}, Checkpoint(scratch / "model").tensors(), 20,
                           stored_rows(std::make_shared<ZstdReader>(scratch / "model")));
  const TensorSource source = foreign.source(foreign.tensors());
  std::vector<float> joined;
  std::vector<float> values;
  TensorChunks chunks(foreign.tensors(), 4);
  for (TensorChunk chunk; chunks.next(chunk);) {
    source.read(chunk, values);
    joined.insert(joined.end(), values.begin(), values.end());
  }
  CHECK(joined == stored);
}

TEST_CASE("An output may replace an input and a failure leaves it alone", "[derived]") {
  const Scratch scratch;
  const std::vector inputs = {scratch / "1", scratch / "2"};
  for (const int step : {1, 2}) sample_at(step).save(inputs[step - 1]);
  average_checkpoints(inputs, scratch / "mean", 100);
  average_checkpoints(inputs, inputs[0], 100);
  CHECK((scratch.read("1") == scratch.read("mean")));

  std::string damaged = scratch.read("2");
  damaged[damaged.size() - 500] ^= 1;
  scratch.write("2", damaged);
  CHECK_THROWS_WITH(average_checkpoints(inputs, inputs[0]), contains("2: is damaged"));
  CHECK_THROWS_WITH(copy_checkpoint(Checkpoint(inputs[1]), inputs[0], false), contains("2: is damaged"));
  CHECK((scratch.read("1") == scratch.read("mean")));
  CHECK(scratch.list() == std::vector<std::string>{"1", "2", "mean"});
}

}  // namespace
}  // namespace dew::test
