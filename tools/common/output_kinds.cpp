#include "common/output_kinds.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "interop/gguf/gguf_vocabulary.h"
#include "interop/onnx/onnx_file.h"
#include "interop/sequifier/long_format.h"
#include "io/table/reader.h"
#include "tokenizer/tokenizer.h"

namespace dew::output_kinds {
namespace {

std::string first_bytes(const Path& path) {
  std::string bytes(4096, 0);
  bytes.resize(File::open_to_read(path).read(bytes));
  return bytes;
}

bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// The number of dimensions of a NumPy file of `dtype`, and else 0.
int64_t npy_dimensions(std::string_view start, std::string_view dtype) {
  if (!start.starts_with("\x93NUMPY")) return 0;
  const std::string_view header = start.substr(10, start.find('}') - 10);
  const size_t shape = header.find('(');
  if (!holds(header, dtype) || shape == std::string_view::npos) return 0;
  const std::string_view sizes = header.substr(shape, header.find(')') - shape);
  return std::ranges::count(sizes, ',') + (sizes.ends_with(',') ? 0 : 1);
}

/// libpng's simple writer, and so dew, puts the colour space or the animation right after the header.
bool is_dews_png(std::string_view start) {
  constexpr size_t kSecondChunkType = 37;
  if (!start.starts_with("\x89PNG") || start.size() < kSecondChunkType) return false;
  const std::string_view type = start.substr(kSecondChunkType, 4);
  return (type == "sRGB" && start.substr(kSecondChunkType + 13).starts_with("IDAT")) || type == "acTL";
}

/// The first `count` column names of a table; those that it lacks are empty.
std::vector<std::string> first_columns(const Path& path, size_t count) {
  const std::string start = first_bytes(path);
  const TableFormat format = start.starts_with("PAR1") ? TableFormat::parquet
                             : start.starts_with('{')  ? TableFormat::jsonl
                                                       : TableFormat::csv;
  std::vector<std::string> names = TableReader({.paths = {path}, .format = format}).header();
  names.resize(count);
  return names;
}

/// A token in Base64, a space and its rank, on each line.
bool is_rank_file(std::string_view start) {
  const std::string_view line = start.substr(0, start.find('\n'));
  return line.size() == 6 && line.ends_with("== 0");
}

/// The tokenizers library gives each key of an added token a line, and dew gives each token one.
bool is_dews_tokenizer(const Path& path, std::string_view start) {
  if (!start.starts_with('{') || holds(start, "{\n      \"id\"") || start.starts_with("{\"version\":\""))
    return false;
  Tokenizer::load(path);
  return true;
}

}  // namespace

OutputKind tokenizer(bool or_rank_file) {
  return {"a tokenizer", [=](const Path& path) {
            const std::string start = first_bytes(path);
            return (or_rank_file && is_rank_file(start)) || is_dews_tokenizer(path, start);
          }};
}

OutputKind predictions() {
  return {"a table of predictions", [](const Path& path) {
            const std::vector<std::string> names = first_columns(path, 3);
            return names[0].starts_with("after_") || names[1].starts_with("after_") ||
                   names == std::vector<std::string>{"source", "index", "label"};
          }};
}

OutputKind embeddings() {
  return {"a file of embeddings", [](const Path& path) {
            if (path.extension() == ".npy") return npy_dimensions(first_bytes(path), "<f4") == 2;
            return std::ranges::count(first_columns(path, 3), "e0") == 1;
          }};
}

OutputKind long_format() {
  return {"a table of windows", [](const Path& path) {
            const std::vector<std::string> names = first_columns(path, 2);
            return is_long_format(names[0], names[1]);
          }};
}

OutputKind contact_sheet() {
  return {"a sheet of images", [](const Path& path) { return is_dews_png(first_bytes(path)); }};
}

OutputKind drawings() {
  return {"a file of generated images", [](const Path& path) {
            const std::string start = first_bytes(path);
            return is_dews_png(start) || npy_dimensions(start, "|u1") >= 4;
          }};
}

/// llama.cpp's converters name a model before anything else, and dew names only those with Phi-3's tokens.
OutputKind gguf() {
  return {"a GGUF file", [](const Path& path) {
            const std::string start = first_bytes(path);
            return start.starts_with("GGUF") && holds(start, "general.quantization_version") &&
                   (!holds(start, "general.name") || holds(start, kGgufPhi3Name));
          }};
}

OutputKind onnx() {
  return {"an ONNX file", [](const Path& path) { return is_dews_onnx(first_bytes(path)); }};
}

OutputKind report() {
  return {"a report", [](const Path& path) { return holds(first_bytes(path), " · dew</title>"); }};
}

}  // namespace dew::output_kinds
