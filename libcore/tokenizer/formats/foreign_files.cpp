#include "tokenizer/formats/foreign_files.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "tokenizer/formats/rank_file.h"

namespace dew {
namespace {

constexpr std::string_view kSupported =
    "it reads BPE from a tokenizer.json, a GGUF model or a tiktoken rank file, WordPiece from a "
    "tokenizer.json or a vocab.txt, and PyTensorForge's files";

/// A protocol buffer that opens with a piece, whose first field is its text.
bool is_sentencepiece(std::string_view content) {
  if (content.size() < 16 || content[0] != '\n' || content[2] != '\n') return false;
  const size_t score = 4 + static_cast<uint8_t>(content[3]);
  return score < content.size() && content[score] == '\x15';
}

}  // namespace

void refuse_wrapped_text(std::string_view content, std::string_view source) {
  if (content.starts_with("\xFF\xFE") || content.starts_with("\xFE\xFF")) {
    throw DataError("{}: is UTF-16; save it as UTF-8", source);
  }
  if (content.starts_with("\x1f\x8b") || content.starts_with("\x28\xb5\x2f\xfd")) {
    throw DataError("{}: is compressed; unpack it", source);
  }
  if (content.starts_with("version https://git-lfs")) {
    throw DataError("{}: is a Git LFS pointer; fetch the file itself with 'git lfs pull'", source);
  }
}

void refuse_other_formats(std::string_view content, std::string_view source) {
  const auto refuse_if = [&](bool found, std::string_view what) {
    if (found)
      throw DataError("{}: is {}, which dew does not take as a tokenizer; {}", source, what, kSupported);
  };
  refuse_wrapped_text(content, source);
  if (is_sentencepiece(content)) {
    throw DataError(
        "{}: is a SentencePiece model, which dew reads only as a tokenizer.json; load its folder with "
        "transformers' AutoTokenizer and call save_pretrained, which writes one",
        source);
  }
  if (content.starts_with("GGUF")) throw DataError("{}: is a GGUF model; name the file itself", source);
  if (content.starts_with("[PAD]"))
    throw DataError("{}: is a WordPiece vocabulary, which dew reads under the name vocab.txt", source);
  refuse_if(content.starts_with("#version"), "a list of merges alone");
  if (!content.starts_with('{') && is_rank_file(content)) {
    throw UsageError(
        "{}: is a tiktoken rank file, which holds no pattern; give --pattern with a name such as "
        "cl100k, o200k, llama3 or gpt2, or with a regular expression",
        source);
  }
  const std::string_view opening = content.substr(0, 1000);
  const bool has_comment = opening.starts_with("//") || opening.find(" // ") != std::string_view::npos ||
                           opening.find("\n// ") != std::string_view::npos;
  if (has_comment && content.find("\"merges\"") == std::string_view::npos) {
    throw DataError("{}: is not a tokenizer: it has comments, as a config has; give a tokenizer.json",
                    source);
  }
  const size_t first = opening.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos && opening[first] != '{' && opening[first] != '[') {
    throw DataError(
        "{}: is not a tokenizer: it starts with {}, which is neither JSON nor a line of a rank file", source,
        shown(opening.substr(first, opening.find('\n', first) - first)));
  }
}

void refuse_other_models(const JsonField& top) {
  const JsonField model = top["model"];
  const auto refuse = [&](const JsonField& field, std::string_view what) {
    field.refuse(fmt::format("{}, which dew does not support; {}", what, kSupported));
  };
  if (!model["type"].is_null() && model["type"].string() != "BPE") {
    refuse(model["type"], "is " + model["type"].text());
  }
  // Old files name no type.
  if (!model["unk_id"].is_null()) refuse(model, "is Unigram");
}

void refuse_other_json(const JsonField& top) {
  struct Sign {
    std::string_view key;
    std::string_view what;
  };
  constexpr std::array kSigns = {
      Sign{"tokenizer_class", "a tokenizer's settings"}, Sign{"model_type", "a model's config"},
      Sign{"splits", "a dataset's manifest"}, Sign{"!", "a vocabulary with no merges"}};
  for (const auto& [key, what] : kSigns) {
    if (top[key].is_null()) continue;
    top.refuse(fmt::format("is not a tokenizer but {}; give the tokenizer.json beside it", what));
  }
  top.refuse("is not a tokenizer: it has no model.vocab, merges or word_to_index; give a tokenizer.json");
}

}  // namespace dew
