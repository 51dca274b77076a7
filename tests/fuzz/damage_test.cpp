// Every cut and every changed byte of dew's own files is reported, or changes nothing that is read.
#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/function_ref.h"
#include "checkpoint/checkpoint.h"
#include "data/chat/chat_windowing.h"
#include "data/items/item_dataset.h"
#include "data/items/item_windowing.h"
#include "data/text/text_dataset.h"
#include "data/text/text_windowing.h"
#include "fuzz/targets.h"
#include "interop/gguf/gguf_file.h"
#include "support/catch.h"
#include "support/checkpoints.h"
#include "support/paths.h"
#include "support/scratch.h"
#include "support/thread_scope.h"

namespace dew::test {
namespace {

/// All that a user of the files would see, as text.
using Reading = FunctionRef<std::string()>;

/// Returns how many of the damaged forms were read as the intact one. Puts the file back.
int64_t damage_everywhere(const Path& path, Reading read) {
  const std::string intact = read_file(path);
  const std::string expected = read();
  const std::string name = path.filename();
  int64_t harmless = 0;
  const auto attempt = [&](const char* damage, size_t place) {
    try {
      if (read() != expected)
        FAIL(name << ": a " << damage << " at byte " << place << " changes what is read");
      ++harmless;
    } catch (const DataError& error) {
      if (std::string_view(error.what()).find(name) == std::string_view::npos) {
        FAIL(name << ": is not named after a " << damage << " at byte " << place << ": " << error.what());
      }
    }
  };
  File file(open(path.c_str(), O_WRONLY | O_CLOEXEC), path);
  for (size_t place = 0; place < intact.size(); ++place) {
    const auto offset = static_cast<int64_t>(place);
    for (const int mask : {1 << place % 8, 0xff}) {
      file.write_at(offset, std::string(1, static_cast<char>(intact[place] ^ mask)));
      attempt("flip", place);
    }
    file.write_at(offset, intact.substr(place, 1));
  }
  for (size_t size = intact.size(); size-- > 0;) {
    resize_file(path, size);
    attempt("cut", size);
  }
  file.write_at(0, intact);
  REQUIRE(read() == expected);
  return harmless;
}

/// As short as a stored tokenizer gets, since each of its bytes is tried.
Tokenizer small_tokenizer() {
  std::string vocab;
  for (int byte = 0; byte < 256; ++byte) {
    const std::string spelling = to_byte_level(std::string(1, static_cast<char>(byte)));
    vocab += fmt::format(R"("{}{}":{},)", byte == '"' || byte == '\\' ? "\\" : "", spelling, byte);
  }
  return Tokenizer::parse(R"({"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false},)"
                          R"("added_tokens":[{"id":256,"content":"<eos>","special":true}],)"
                          R"("model":{"merges":[],"vocab":{)" +
                              vocab + R"("<eos>":256}}})",
                          "small");
}

std::string read_checkpoint(const Path& path, bool weights_only) {
  const Checkpoint checkpoint(path);
  const CheckpointInfo& info = checkpoint.info();
  std::string seen =
      fmt::format("{} {} {} {} {}", info.config, info.step, info.state, info.codec.tokenizer().serialize(),
                  info.codec.tokenizer().eos().value_or(-1));
  std::vector<float> memory;
  const std::vector<TensorEntry> wanted = weights_only ? checkpoint.weights() : checkpoint.tensors();
  for (const StoredTensor& tensor : read_group(checkpoint, wanted, memory)) {
    seen += fmt::format("{}{}{}", tensor.name, tensor.shape, bytes_of(tensor.values));
  }
  return seen;
}

TEST_CASE("Any cut or flipped byte of a checkpoint is reported or changes nothing", "[damage]") {
  const ThreadScope threads(1);
  const Scratch scratch;
  const Path path = scratch / "model.safetensors.zst";
  CheckpointWriter writer(
      path, {.config = R"({"model":{}})", .codec = small_tokenizer(), .step = 7, .state = R"({"tokens":9})"},
      {{.name = "a", .dtype = "F32", .shape = {2, 20}, .bytes = 160},
       {.name = "b", .dtype = "F32", .shape = {300}, .bytes = 1200},
       {.name = "optimizer.a", .dtype = "F32", .shape = {2, 20}, .bytes = 160}});
  // A frame each, so that there are stored and compressed blocks, and one that sampling skips.
  writer.append(normal_values(40, 1));
  writer.append(std::vector(300, 1.0F));
  writer.append(normal_values(40, 2));
  writer.commit();

  const int64_t resuming = damage_everywhere(path, [&] { return read_checkpoint(path, false); });
  const int64_t sampling = damage_everywhere(path, [&] { return read_checkpoint(path, true); });
  CHECK(resuming < 32);               // zstd has a few bits that mean nothing
  CHECK(sampling >= resuming + 320);  // both flips of each byte that sampling skips
}

TEST_CASE("Any cut of a GGUF file is reported, and no flipped byte moves a tensor out of it", "[damage]") {
  const Scratch scratch;
  const std::string intact = read_file(source_path("tests/data/fuzz/gguf/every-type"));
  const Path path = scratch.write("model.gguf", intact);
  int64_t header_bytes = std::ssize(intact);
  const GgufFile file(path);
  for (const auto& [name, tensor] : file.tensors())
    header_bytes = std::min(header_bytes, tensor.extent.offset);

  const auto is_refused = [&](std::string_view bytes) {
    try {
      fuzz_gguf(scratch, bytes);
      return false;
    } catch (const DataError& error) {
      if (!std::string_view(error.what()).starts_with(path.string())) FAIL(error.what());
      return true;
    }
  };
  for (size_t size = 0; size < intact.size(); ++size) {
    if (!is_refused(std::string_view(intact).substr(0, size)))
      FAIL("a cut at byte " << size << " is not noticed");
  }
  // GGUF has no checksum, so a changed name or value is another valid file.
  int64_t refused = 0;
  for (int64_t place = 0; place < header_bytes; ++place) {
    for (const int mask : {1 << place % 8, 0xff}) {
      std::string bytes = intact;
      bytes[place] = static_cast<char>(bytes[place] ^ mask);
      refused += is_refused(bytes) ? 1 : 0;
    }
  }
  CHECK(refused > header_bytes);
}

std::string dataset_contents(const Path& folder) {
  const TextDataset dataset(folder);
  std::string seen = dataset.fingerprint() + dataset.tokenizer().serialize();
  std::vector<TokenId> ids(dataset.context() + 1);
  std::vector<float> weights(ids.size());
  const TextSplit& split = dataset.split("train");
  for (int64_t window = 0; window < split.windows(); ++window) {
    split.read(window, ids, weights);
    const std::vector<int64_t> openings = split.isolate_documents(window, weights);
    seen += fmt::format("{}{}{}", ids, weights, openings);
  }
  return seen;
}

TEST_CASE("Any cut or flipped byte of a dataset is reported", "[damage]") {
  const Scratch scratch;
  const Path folder = scratch / "data";
  write_text_dataset(small_tokenizer(),
                     {.input = {.paths = {scratch.write("in", "one two|three|four")}, .separator = "|"},
                      .context = 8,
                      .ratios = Ratios("1"),
                      .shard_bytes = 24},
                     folder);
  const std::vector<std::string> names = scratch.list("data");
  REQUIRE(std::ranges::count(names, "train.ids.00001.npy") == 1);
  for (const std::string& name : names) {
    INFO(name);
    CHECK(damage_everywhere(folder / name, [&] { return dataset_contents(folder); }) == 0);
  }
}

TEST_CASE("Any cut or flipped byte of a chat dataset is reported", "[damage]") {
  const Scratch scratch;
  const Path folder = scratch / "data";
  std::string records;
  for (const char* reply : {"one", "two", "three"}) {
    records += fmt::format(R"({{"prompt": "a", "completion": "{}"}})"
                           "\n",
                           reply);
  }
  write_chat_dataset(small_tokenizer(), "small", ChatTemplate::load("plain"),
                     {.input = {.paths = {scratch.write("in", records)}},
                      .context = 50,
                      .ratios = Ratios("1"),
                      .shard_bytes = 64},
                     folder);
  const std::vector<std::string> names = scratch.list("data");
  REQUIRE(std::ranges::count(names, "train.weights.00001.npy") == 1);
  REQUIRE(TextDataset(folder).split("train").windows() == 2);
  for (const std::string& name : names) {
    if (!name.starts_with("train.w")) continue;  // the rest are as in a dataset of text
    INFO(name);
    CHECK(damage_everywhere(folder / name, [&] { return dataset_contents(folder); }) == 0);
  }
}

std::string item_contents(const Path& folder) {
  const ItemDataset dataset(folder);
  const ItemSplit& split = dataset.split("train");
  std::string seen =
      fmt::format("{} {} {}", dataset.fingerprint(), split.largest().tokens, split.largest().texts);
  for (int64_t index = 0; index < split.count(); ++index) {
    const Item item = split.read(index);
    seen += fmt::format("{}{}{}{}{}", item.ids, item.labels, item.more_texts, static_cast<int>(item.question),
                        item.targets);
  }
  return seen;
}

TEST_CASE("Any cut or flipped byte of pairs or decisions or several labels is reported", "[damage]") {
  const Scratch scratch;
  const TextKind texts = GENERATE(TextKind::single, TextKind::pairs, TextKind::questions);
  const std::vector<std::string> paths = {scratch.write(
      "in.jsonl",
      R"({"text": "a", "tags": ["x", "y"], "anchor": "a", "positive": "b", "negative": "c", "state": "a", )"
      R"("questions": {"q": {"type": "noul"}, "r": {"type": "score", "criteria": [1, 2, 3]}}, )"
      R"("answers": {"q": true, "r": 2}})")};
  const ItemDatasetOptions options{.output = scratch / "data",
                                   .ratios = Ratios("1"),
                                   .tokenizer = small_tokenizer(),
                                   .context = 16,
                                   .texts = texts};
  const TableOptions table{.paths = paths};
  if (texts == TextKind::single)
    write_labelled_text_dataset({.input = table, .label_column = "tags"}, options);
  if (texts == TextKind::pairs) write_pair_dataset({.input = table}, options);
  if (texts == TextKind::questions) write_decision_dataset({.paths = paths}, options);
  const std::map<TextKind, std::vector<std::string>> own_arrays = {
      {TextKind::single, {"labels", "label_ends"}},
      {TextKind::pairs, {"item_ends"}},
      {TextKind::questions, {"question_types", "targets"}}};
  for (const std::string& name : own_arrays.at(texts)) {
    INFO(name);
    CHECK(damage_everywhere(scratch / ("data/train." + name + ".00000.npy"),
                            [&] { return item_contents(options.output); }) == 0);
  }
}

}  // namespace
}  // namespace dew::test
