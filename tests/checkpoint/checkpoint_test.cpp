#include "checkpoint/checkpoint.h"

#include <zstd.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/parallel.h"
#include "checkpoint/run_folder.h"
#include "support/catch.h"
#include "support/checkpoints.h"
#include "support/scratch.h"

namespace dew::test {
namespace {

/// Its tensors start and end inside frames, and one spans a whole frame.
SampleCheckpoint several_frames() {
  return {.tensors = {{"a", normal_values(300'001, 1)},
                      {"b", normal_values(1'000'003, 2)},
                      {"empty", {}},
                      {"optimizer.b", std::vector(700'000, 0.0F)},
                      {"optimizer.c", normal_values(100'000, 3)}},
          .step = 12,
          .state = R"({"tokens":3000,"validation_loss":2.5})"};
}

SampleCheckpoint small() {
  return {.tensors = {{"a", normal_values(40, 1)}, {"b", normal_values(9, 2)}}, .step = 7};
}

bool holds(const Checkpoint& checkpoint, const SampleCheckpoint& expected) {
  SampleCheckpoint found = expected;
  for (auto& [name, values] : found.tensors) std::ranges::fill(values, -1.0F);
  checkpoint.read(found.views());
  return found.tensors == expected.tensors && checkpoint.info().step == expected.step &&
         checkpoint.info().state == expected.state;
}

std::string plain_file(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(bytes_of(std::span(&length, 1))) + header + std::string(data_bytes, 0);
}

TEST_CASE("A checkpoint gives back what was saved and has the same bytes on any thread count") {
  const Scratch scratch;
  SampleCheckpoint sample = several_frames();
  const int threads = thread_count();
  for (const int count : {1, 3}) {
    set_thread_count(count);
    sample.save(scratch / std::to_string(count));
  }
  set_thread_count(threads);
  CHECK((scratch.read("1") == scratch.read("3")));

  const Checkpoint checkpoint(scratch / "3");
  CHECK(holds(checkpoint, sample));
  CHECK(checkpoint.parameters() == 1'300'004);
  CHECK(checkpoint.has_optimizer_state());
  CHECK(checkpoint.info().config == R"({"model":{"layers":2}})");
  CHECK(checkpoint.info().tokens() == 3000);
  CHECK(checkpoint.info().validation_loss() == 2.5);
  CHECK(checkpoint.info().codec.tokenizer().eos() == 256);
  CHECK_NOTHROW(checkpoint.verify());
}

TEST_CASE("Reading a checkpoint's weights leaves the optimiser's frames alone") {
  const Scratch scratch;
  SampleCheckpoint sample = several_frames();
  sample.save(scratch / "model");
  std::string bytes = scratch.read("model");
  bytes[bytes.size() - 100] ^= 1;
  const Checkpoint checkpoint(scratch.write("model", bytes));
  sample.tensors = {{"b", sample.tensors["b"]}};
  CHECK(holds(checkpoint, sample));
  CHECK_THROWS_WITH(checkpoint.verify(), contains("is damaged"));
}

TEST_CASE("A checkpoint opens after zstd has decompressed or recompressed it") {
  const Scratch scratch;
  SampleCheckpoint sample = several_frames();
  sample.save(scratch / "model.zst");
  scratch.must_run(R"(zstd -qd model.zst -o plain && zstd -q plain -o whole && cat plain | zstd > piped &&
                      zstd -q --no-check --long=28 plain -o unchecked && split -b 1000003 plain part &&
                      { printf 'P*M\x18\x01\0\0\0x'; head -c 5 plain | zstd; zstd < /dev/null;
                        tail -c +6 partaa | zstd; zstd -c parta[b-z]; } > pieces)");
  for (const std::string name : {"plain", "whole", "piped", "unchecked", "pieces"}) {
    INFO(name);
    const Checkpoint checkpoint(scratch / name);
    CHECK(holds(checkpoint, sample));
    CHECK(checkpoint.has_checksums() == (name != "plain" && name != "unchecked"));
  }
}

TEST_CASE("Every truncation of a checkpoint is refused when it is opened") {
  const Scratch scratch;
  small().save(scratch / "model.zst");
  scratch.must_run("zstd -qd model.zst -o plain");
  for (const char* name : {"model.zst", "plain"}) {
    const Path path = scratch / name;
    for (auto size = static_cast<int64_t>(file_size(path)) - 1; size >= 0; --size) {
      resize_file(path, size);
      REQUIRE_THROWS_AS(Checkpoint(path), DataError);
    }
  }
}

TEST_CASE("A header that lies about sizes is refused before anything is allocated") {
  const Scratch scratch;
  const auto refusal = [&](const std::string& bytes, const std::string& cause) {
    CHECK_THROWS_WITH(Checkpoint(scratch.write("model", bytes)), contains(cause));
  };
  const auto tensor = [](const std::string& shape, const std::string& offsets) {
    return plain_file(R"({"w":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}", 8);
  };
  refusal(std::string(8, '\x7f') + "{}", "not a safetensors file");
  refusal(tensor("[1000000000000]", "[0,4000000000000]"), "truncated");
  refusal(tensor("[4294967296,4294967296]", "[0,0]"), "wrong shape");
  refusal(tensor("[-2]", "[0,8]"), "wrong shape");
  refusal(tensor("[3]", "[0,8]"), "wrong size");
  refusal(tensor("[1]", "[4,8]"), "gap");
  refusal(tensor("[1]", "[0,4]"), "after its last tensor");
  refusal(tensor("[2]", "[0,8]"), "not a dew checkpoint");
  refusal(plain_file(R"({"__metadata__":{"format":"dew-checkpoint","version":"3"}})", 0), "newer dew");
  refusal(plain_file(R"({"__metadata__":{"format":"dew-checkpoint","version":"1"}})", 0), "its config");
  // A frame of one empty block that claims 2^62 bytes.
  refusal(std::string("\x28\xb5\x2f\xfd\xe0\0\0\0\0\0\0\0\x40\x01\0\0", 16), "size is impossible");
}

TEST_CASE("A checkpoint names the tensor that is missing or has another shape") {
  const Scratch scratch;
  small().save(scratch / "model");
  const Checkpoint checkpoint(scratch / "model");
  std::vector<float> values(40);
  const auto read = [&](const StoredTensor& tensor) { checkpoint.read({&tensor, 1}); };
  CHECK_THROWS_WITH(read({"c", {40}, values}), contains("no tensor c"));
  CHECK_THROWS_WITH(read({"optimizer.a", {40}, values}), contains("weights only"));
  CHECK_THROWS_WITH(read({"a", {4, 10}, values}), contains("[40], but the model needs [4, 10]"));
}

TEST_CASE("A value that is not finite is never saved and the old checkpoint survives") {
  using Limits = std::numeric_limits<float>;
  const Scratch scratch;
  SampleCheckpoint sample = small();
  sample.tensors["b"] = {Limits::max(), Limits::lowest(), Limits::denorm_min(), -0.0F};
  sample.save(scratch / "model");
  SampleCheckpoint broken = sample;
  broken.tensors["b"][3] = GENERATE(Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity());
  CHECK_THROWS_WITH(broken.save(scratch / "model"), contains("at step 7, b holds NaN or infinity"));
  CHECK(holds(Checkpoint(scratch / "model"), sample));
  CHECK(scratch.list() == std::vector<std::string>{"model"});
}

TEST_CASE("A run folder's models are found by step and by loss") {
  const Scratch scratch;
  const std::string name = scratch / "my:run";
  const RunFolder run(name);
  const auto save = [](const Path& path, int64_t step, const std::string& loss) {
    SampleCheckpoint{.step = step, .state = R"({"validation_loss":)" + loss + "}"}.save(path);
  };
  CHECK(run.steps().empty());
  CHECK_THROWS_WITH(find_model(name), contains("no such checkpoint"));
  save(run.checkpoint(999'999), 999'999, "null");
  CHECK_THROWS_WITH(find_model(name + ":best"), contains("no checkpoint has a validation loss"));
  save(run.checkpoint(500), 500, "1.5");
  save(run.checkpoint(1'000'000), 1'000'000, "2");
  scratch.write("my:run/checkpoints/step-000700.safetensors.zst.bak", "");
  scratch.write("my:run/checkpoints/step-x", "");

  CHECK(run.checkpoint(500).filename() == "step-000500.safetensors.zst");
  CHECK(run.steps() == std::vector<int64_t>{500, 999'999, 1'000'000});
  CHECK(find_model(name) == run.checkpoint(1'000'000));
  CHECK(find_model(name + ":best") == run.checkpoint(500));
  CHECK(find_model(name + ":999999") == run.checkpoint(999'999));
  CHECK_THROWS_WITH(find_model(name + ":7"), contains("it keeps 500, 999999, 1000000"));
  CHECK_THROWS_AS(find_model(name + ":worst"), UsageError);

  save(run.final_model(), 1'000'001, "1");
  CHECK(find_model(name) == run.final_model());
  CHECK(find_model(name + ":best") == run.final_model());
  CHECK(find_model(name + ":1000001") == run.final_model());
  CHECK(find_model(name + ":latest") == run.checkpoint(1'000'000));
}

}  // namespace
TEST_CASE("whole frames that were swapped or repeated are noticed and a file with no order frame opens") {
  const Scratch scratch;
  constexpr int64_t kFrameValues = 1 << 19;
  SampleCheckpoint sample{.tensors = {{"w", normal_values(3 * kFrameValues, 1)}}};
  sample.save(scratch / "good.zst");
  const std::string bytes = scratch.read("good.zst");
  std::vector<std::string> frames;  // the header, a notice, three of values, and their order
  for (std::string_view rest = bytes; !rest.empty(); rest.remove_prefix(frames.back().size()))
    frames.emplace_back(rest.substr(0, ZSTD_findFrameCompressedSize(rest.data(), rest.size())));
  REQUIRE(frames.size() == 6);
  const auto open = [&](std::initializer_list<int> order) {
    std::string joined;
    for (const int frame : order) joined += frames[frame];
    return Checkpoint(scratch.write("other.zst", joined));
  };
  CHECK_THROWS_WITH(open({0, 1, 3, 2, 4, 5}), contains("in their order"));
  CHECK_THROWS_WITH(open({0, 1, 2, 2, 4, 5}), contains("in their order"));
  CHECK_THROWS_WITH(open({0, 1, 2, 3, 5, 4}), contains("in their order"));
  const Checkpoint old = open({0, 2, 3, 4});
  std::vector<float> values;
  read_group(old, old.tensors(), values);
  CHECK(values == sample.tensors["w"]);
}

}  // namespace dew::test
