#include "common/tokenizer_option.h"

#include "base/printable.h"
#include "checkpoint/run_folder.h"
#include "interop/gguf/gguf_header.h"
#include "interop/model_folder.h"
#include "tokenizer/formats/rank_file.h"
#include "tokenizer/formats/tokenizer_converter.h"

namespace dew {
namespace {

void refuse_chosen_ids(const std::vector<std::string>& specials) {
  for (const std::string& special : specials) {
    const size_t last = special.find_last_not_of("0123456789");
    if (last == std::string::npos || last + 1 == special.size() || special[last] != '=') continue;
    throw UsageError(
        "--special: {} gives an id, which is only for rank files; here a token takes the next one",
        shown(special));
  }
}

}  // namespace

Option TokenizerOption::add_to(Command& command) {
  Option tokenizer =
      command.option("-t,--tokenizer", path, "A tokenizer file, or a model or dataset that holds one")
          .value_name("TOK");
  command.option("--bos-token", markers.bos, "The token that opens a document, if its name is unusual")
      .value_name("TOKEN");
  command.option("--eos-token", markers.eos, "The token that ends a document, if its name is unusual")
      .value_name("TOKEN");
  command
      .option("--pattern", pattern, "For a tiktoken rank file: cl100k, o200k, llama3, gpt2, ... or a regex")
      .value_name("PATTERN");
  command.option("--special", specials, "A special token to append, or TOKEN=ID for a rank file; repeatable")
      .value_name("TOKEN");
  return tokenizer;
}

void TokenizerOption::add_with_positional(Command& command) {
  const Option positional = command.option("TOK", path, "The tokenizer, as for -t");
  add_to(command).excludes(positional);
}

Tokenizer TokenizerOption::load() const {
  if (path.empty()) throw UsageError("a tokenizer is needed, as TOK or -t TOK; see --help");
  const bool is_model = names_model(path) || is_gguf(path);
  if (pattern && is_model) throw UsageError("--pattern: is for tiktoken rank files, and {} is a model", path);
  if (pattern) return load_rank_file(path, {.pattern = *pattern, .specials = specials, .markers = markers});
  if (!is_model && specials.empty()) return Tokenizer::load(path, markers);
  refuse_chosen_ids(specials);

  // BOS or EOS may be one of the tokens still to be appended, so they are set last.
  const auto deferred = [](const std::optional<std::string>& name) {
    return name ? std::optional("") : std::nullopt;
  };
  const Tokenizer stored = is_model ? open_model_tokenizer(path)
                                    : Tokenizer::load(path, {deferred(markers.bos), deferred(markers.eos)});
  Tokenizer extended = with_specials(stored, specials, path);
  if (!markers.bos && !markers.eos) return extended;
  const MarkerNames names = extended.marker_names();
  return Tokenizer::parse(
      extended.serialize(), path,
      {.bos = markers.bos ? markers.bos : names.bos, .eos = markers.eos ? markers.eos : names.eos});
}

}  // namespace dew
