#include "checkpoint/tensor_rows.h"

#include <algorithm>
#include <atomic>

#include "support/catch.h"
#include "support/checkpoints.h"
#include "support/scratch.h"
#include "support/thread_scope.h"

namespace dew::test {
namespace {

/// "b" starts and ends inside zstd frames, and spans several.
SampleCheckpoint streamed_sample() {
  return {.tensors = {{"a", normal_values(300'001, 1)},
                      {"b", normal_values(1'500'003, 2)},
                      {"empty", {}},
                      {"optimizer.b", normal_values(100'000, 3)}}};
}

TEST_CASE("streamed rows come once each in small aligned blocks however the file is compressed", "[rows]") {
  const Scratch scratch;
  SampleCheckpoint sample = streamed_sample();
  sample.save(scratch / "model.zst");
  // The frames of `pieces` end inside a float.
  scratch.must_run(
      "zstd -qd model.zst -o plain && zstd -q plain -o whole && split -b 1000003 plain part && "
      "zstd -c part* > pieces");
  for (const std::string name : {"model.zst", "plain", "whole", "pieces"}) {
    const Checkpoint checkpoint(scratch / name);
    const std::vector<TensorEntry> tensors = {*checkpoint.find("b"), *checkpoint.find("empty"),
                                              *checkpoint.find("a")};
    for (const auto& [threads, in_order] : {std::pair{1, false}, {3, false}, {3, true}}) {
      INFO(name << " on " << threads << " threads");
      const ThreadScope scope(threads);
      std::vector<std::vector<float>> found(tensors.size());
      for (size_t index = 0; !in_order && index < tensors.size(); ++index)
        found[index].resize(tensors[index].elements());
      std::atomic<int> bad_blocks = 0;
      stream_rows(checkpoint.rows(), tensors, {.row_multiple = 7, .in_order = in_order},
                  [&, appends = in_order](const RowBlock& block) {
                    if (block.first_row % 7 != 0 || block.values.size() > 100'000) ++bad_blocks;
                    std::vector<float>& values = found[block.tensor];
                    if (appends) values.insert(values.end(), block.values.begin(), block.values.end());
                    for (size_t index = 0; !appends && index < block.values.size(); ++index)
                      values[block.first_row + index] += block.values[index];
                  });
      CHECK(bad_blocks == 0);
      CHECK((found == std::vector{sample.tensors["b"], {}, sample.tensors["a"]}));
    }
  }
}

TEST_CASE("a row reader can go back", "[rows]") {
  const Scratch scratch;
  SampleCheckpoint sample = streamed_sample();
  sample.save(scratch / "model");
  const Checkpoint checkpoint(scratch / "model");
  const std::unique_ptr<RowReader> reader = checkpoint.rows().open();
  for (const int64_t row : {1'400'000, 1'399'999, 5, 900'000}) {
    float value = 0;
    reader->read(*checkpoint.find("b"), row, {&value, 1});
    CHECK(value == sample.tensors["b"][row]);
  }
}

TEST_CASE("streaming tests the checksum of every frame that it reads from", "[rows]") {
  const Scratch scratch;
  streamed_sample().save(scratch / "model");
  const std::string whole = scratch.read("model");
  const ThreadScope scope(GENERATE(1, 3));
  // The last is in the optimiser's part of the frame in which the weights end.
  for (const size_t place : {whole.size() / 4, whole.size() / 2, whole.size() - 1000}) {
    std::string bytes = whole;
    bytes[place] ^= 1;
    const Checkpoint checkpoint(scratch.write("damaged", bytes));
    CHECK_THROWS_WITH(stream_rows(checkpoint.rows(), checkpoint.weights(), {}, [](const RowBlock&) {}),
                      contains("is damaged in the zstd frame"));
  }
}

}  // namespace
}  // namespace dew::test
