#include "interop/gguf/gguf_file.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace dew::test {
namespace {

template <class... Numbers>
std::string raw(Numbers... numbers) {
  return (std::string(bytes_of(std::span(&numbers, 1))) + ...);
}

std::string raw_text(const std::string& text) {
  return raw(uint64_t{text.size()}) + text;
}

/// A file written byte by byte, without dew's writer, and as wrong as a test likes.
struct RawGguf {
  uint32_t version = 3;
  int64_t alignment = 32;
  std::vector<std::string> keys;
  std::vector<std::string> tensors;
  std::string data;

  RawGguf& key(const std::string& name, uint32_t type, const std::string& value) {
    keys.push_back(raw_text(name) + raw(type) + value);
    return *this;
  }

  /// `shape` has the fastest dimension first.
  RawGguf& entry(const std::string& name, const std::vector<int64_t>& shape, uint32_t type, int64_t offset) {
    tensors.push_back(raw_text(name) + raw(static_cast<uint32_t>(shape.size())) +
                      std::string(bytes_of(std::span(shape))) + raw(type, offset));
    return *this;
  }

  RawGguf& floats(const std::string& name, const std::vector<int64_t>& shape, std::vector<float> values) {
    data.resize(round_up(std::ssize(data), alignment));
    entry(name, shape, 0, std::ssize(data));
    data += bytes_of(std::span(values));
    return *this;
  }

  std::string bytes() const {
    std::string all = "GGUF" + raw(version, uint64_t{tensors.size()}, uint64_t{keys.size()});
    for (const std::string& part : keys) all += part;
    for (const std::string& part : tensors) all += part;
    all.resize(round_up(std::ssize(all), alignment));
    return all + data;
  }
};

RawGguf gguf_part(uint16_t index, const std::string& tensor, uint16_t count = 3, int32_t tensors = 3) {
  return RawGguf()
      .key("split.no", 2, raw(index))
      .key("split.count", 2, raw(count))
      .key("split.tensors.count", 5, raw(tensors))
      .floats(tensor, {1}, {static_cast<float>(index)});
}

std::vector<float> gguf_values(const GgufFile& file, const std::string& name) {
  const ForeignTensor& tensor = file.tensors().at(name);
  std::vector<float> values(tensor.extent.bytes / 4);
  tensor.extent.open(tensor.start)->read(writable_bytes_of(std::span(values)));
  return values;
}

TEST_CASE("GGUF keys of each type are read, and a wrong type names the file and the key", "[interop]") {
  const Scratch scratch;
  RawGguf raw_file;
  raw_file.key("u8", 0, raw(uint8_t{200})).key("i8", 1, raw(int8_t{-3})).key("u16", 2, raw(uint16_t{60000}));
  raw_file.key("i16", 3, raw(int16_t{-300})).key("u32", 4, raw(4'000'000'000U)).key("i32", 5, raw(-70000));
  raw_file.key("f32", 6, raw(0.5F)).key("flag", 7, raw(true)).key("text", 8, raw_text("naïve"));
  raw_file.key("nested", 9, raw(9U, uint64_t{1}, 8U, uint64_t{1}) + raw_text("inner"));
  raw_file.key("u64", 10, raw(uint64_t{1} << 40)).key("i64", 11, raw(int64_t{-5})).key("f64", 12, raw(0.1));
  raw_file.key("huge", 10, raw(~uint64_t{0})).key("nan", 6, raw(NAN));
  raw_file.key("texts", 9, raw(8U, uint64_t{2}) + raw_text("") + raw_text("b"));
  raw_file.key("integers", 9, raw(5U, uint64_t{2}, -1, 2)).key("flags", 9, raw(7U, uint64_t{2}, true, false));
  const GgufFile file(scratch.write("m.gguf", raw_file.bytes()));

  std::vector<int64_t> integers;
  for (const char* key : {"u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64"})
    integers.push_back(file.get<int64_t>(key));
  CHECK(integers == std::vector<int64_t>{200, -3, 60000, -300, 4'000'000'000, -70000, int64_t{1} << 40, -5});
  CHECK(file.get<double>("f32") == 0.5);
  CHECK(file.get<double>("f64") == 0.1);
  CHECK(file.get<double>("i8") == -3);
  CHECK(file.get<bool>("flag"));
  CHECK(file.get<std::string>("text") == "naïve");
  CHECK(file.get<std::vector<std::string>>("texts") == std::vector<std::string>{"", "b"});
  CHECK(file.get<std::vector<int64_t>>("integers") == std::vector<int64_t>{-1, 2});
  CHECK(file.get<std::vector<bool>>("flags") == std::vector{true, false});
  CHECK(file.is_array("integers"));
  CHECK(!file.is_array("u8"));
  CHECK(!file.find<int64_t>("absent"));

  CHECK_THROWS_WITH(file.get<int64_t>("absent"), contains("m.gguf: the key absent is missing"));
  CHECK_THROWS_WITH(file.get<int64_t>("f32"),
                    contains("m.gguf: the key f32 has the type f32, where integer"));
  CHECK_THROWS_WITH(file.get<int64_t>("integers"), contains("type array of i32, where integer"));
  CHECK_THROWS_WITH(file.get<std::vector<double>>("texts"),
                    contains("array of string, where array of number"));
  CHECK_THROWS_WITH(file.get<std::vector<std::string>>("nested"), contains("array of array"));
  CHECK_THROWS_WITH(file.get<int64_t>("huge"), contains("too large"));
  CHECK_THROWS_WITH(file.get<double>("nan"), contains("NaN"));
}

TEST_CASE("GGUF tensors are found under versions 2 and 3 and any alignment", "[interop]") {
  const Scratch scratch;
  for (const auto& [version, alignment] : {std::pair(2U, 32), std::pair(3U, 8), std::pair(3U, 4096)}) {
    RawGguf raw_file{.version = version, .alignment = alignment};
    if (alignment != 32) raw_file.key("general.alignment", 4, raw(alignment));
    raw_file.floats("z", {1}, {7}).floats("a", {3, 2}, {1, 2, 3, 4, 5, 6});
    const GgufFile file(scratch.write("m.gguf", raw_file.bytes()));
    CHECK(file.tensors().at("a").shape == std::vector<int64_t>{2, 3});
    CHECK(gguf_values(file, "a") == std::vector<float>{1, 2, 3, 4, 5, 6});
    CHECK(gguf_values(file, "z") == std::vector<float>{7});
  }
}

TEST_CASE("a GGUF file that cannot be read is refused with the cause", "[interop]") {
  const Scratch scratch;
  const auto padded = [](const RawGguf& file) { return file.bytes() + std::string(4096, 0); };
  const uint64_t absurd = uint64_t{1} << 60;
  std::string deep;
  for (int depth = 0; depth < 100; ++depth) deep += raw(9U, uint64_t{1});
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "is empty"},
      {"<!DOCTYPE html>", "is not a GGUF file"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
      {"tjgg....", "from before GGUF"},
      {RawGguf{.version = 1}.bytes(), "version 1"},
      {RawGguf{.version = 3 << 24}.bytes(), "big-endian"},
      {"GGUF" + raw(3U, absurd, uint64_t{0}), "claims 1152921504606846976 tensors"},
      {"GGUF" + raw(3U, uint64_t{0}, absurd), "claims 1152921504606846976 keys"},
      {"GGUF" + raw(3U, uint64_t{0}, uint64_t{9}) + std::string(4096, 0), "key 1 of 9 has no name"},
      {padded(RawGguf().key("k", 8, raw(absurd))), R"(the key "k" has an impossible length)"},
      {padded(RawGguf().key("k", 9, raw(4U, absurd))), "elements"},
      {padded(RawGguf().key("k", 9, raw(4U, uint64_t{5000}))), R"(it ends in the key "k")"},
      {padded(RawGguf().key("k", 9, deep)), "too deeply"},
      {padded(RawGguf().key("k", 13, "")), "unknown type 13"},
      {padded(RawGguf().key("k", 0, "a").key("k", 0, "b")), "appears twice"},
      {padded(RawGguf().key("general.alignment", 4, raw(0))), "not a power of two"},
      {padded(RawGguf().key("general.alignment", 4, raw(48))), "not a power of two"},
      {padded(RawGguf().entry("t", {1, 1, 1, 1, 1}, 0, 0)), "5 dimensions"},
      {padded(RawGguf().entry("t", {1 << 30, 1 << 30, 1 << 30}, 0, 0)), "impossible shape"},
      {padded(RawGguf().entry("t", {-1}, 0, 0)), "impossible shape"},
      {padded(RawGguf().entry("t", {576, 2}, 12, 0)), "rows of 576, but Q4_K has blocks of 256"},
      {padded(RawGguf().entry("t", {32}, 8, 0)), "Q8_0, but not a matrix"},
      {padded(RawGguf().entry("t", {8}, 0, 0).entry("t", {8}, 0, 32)), "appears twice"},
      {padded(RawGguf().entry("t", {9}, 0, 0).entry("u", {8}, 0, 32)), R"("u" overlaps the tensor "t")"},
      {padded(RawGguf().entry("t", {8}, 0, 0).entry("u", {8}, 0, 64)), "does not start at the end of"},
      {padded(RawGguf().entry("t", {8}, 0, -32)), "as its offset"},
      {padded(RawGguf().entry("t", {1 << 20, 1 << 20}, 0, 0)), "is cut short"},
  };
  for (const auto& [bytes, cause] : cases) {
    CHECK_THROWS_WITH(GgufFile(scratch.write("m.gguf", bytes)), contains("m.gguf: ") && contains(cause));
  }
}

TEST_CASE("GGUF types that dew does not read are named, and the keys remain readable", "[interop]") {
  const Scratch scratch;
  RawGguf raw_file{.data = std::string(1024, 0)};
  raw_file.key("k", 0, "a")
      .entry("a", {256, 1}, 23, 0)
      .entry("b", {256, 1}, 11, 160)
      .entry("c", {1}, 99, 288);
  const GgufFile file(scratch.write("m.gguf", raw_file.bytes()));
  CHECK(file.get<int64_t>("k") == 'a');
  CHECK_THROWS_WITH(file.tensors(), contains("m.gguf: has tensors in IQ4_XS, Q3_K, type 99"));
}

TEST_CASE("any part of a split GGUF model opens all, and a missing or foreign one is named", "[interop]") {
  const Scratch scratch;
  const auto name = [](int number) { return fmt::format("m-0000{}-of-00003.gguf", number); };
  scratch.write(name(1), gguf_part(0, "a").key("k", 0, "x").bytes());
  scratch.write(name(3), gguf_part(2, "c").bytes());
  CHECK_THROWS_WITH(GgufFile(scratch / name(3)), contains(name(2) + ": is missing"));
  scratch.write(name(2), gguf_part(1, "b").bytes());
  for (const int number : {1, 2, 3}) {
    const GgufFile file(scratch / name(number));
    CHECK(file.path() == scratch / name(1));
    CHECK(file.has("k"));
    CHECK(file.file_bytes() ==
          std::ssize(scratch.read(name(1)) + scratch.read(name(2)) + scratch.read(name(3))));
    CHECK(gguf_values(file, "a") == std::vector<float>{0});
    CHECK(gguf_values(file, "c") == std::vector<float>{2});
  }
  for (const RawGguf& foreign :
       {gguf_part(2, "b"), gguf_part(1, "b", 4), gguf_part(1, "b", 3, 4), RawGguf()}) {
    scratch.write(name(2), foreign.bytes());
    CHECK_THROWS_WITH(GgufFile(scratch / name(1)), contains(name(2) + ": is not part 2 of the same model"));
  }
  scratch.write(name(2), gguf_part(1, "a").bytes());
  CHECK_THROWS_WITH(GgufFile(scratch / name(1)), contains(name(2) + R"(: repeats the tensor "a")"));
  scratch.write(name(2), gguf_part(1, "b").floats("d", {1}, {0}).bytes());
  CHECK_THROWS_WITH(GgufFile(scratch / name(1)), contains("hold 4 of 3 tensors"));
  CHECK_THROWS_WITH(GgufFile(scratch.write("renamed.gguf", scratch.read(name(1)))),
                    contains("must end in -00001-of-00003.gguf"));
  CHECK(GgufFile(scratch.write("merged.gguf", gguf_part(0, "a", 0).bytes())).tensors().size() == 1);
}

}  // namespace
}  // namespace dew::test
