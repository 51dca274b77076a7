#include "interop/gguf/gguf_vocabulary_export.h"

#include <algorithm>

#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "interop/gguf/gguf_vocabulary.h"
#include "tokenizer/bpe/merger.h"
#include "tokenizer/bpe/ranked_merges.h"
#include "tokenizer/bpe/scored_merges.h"
#include "tokenizer/formats/pre_tokenizer_reader.h"
#include "tokenizer/formats/rank_file.h"
#include "tokenizer/pretokenize/metaspace.h"

namespace dew {
namespace {

[[noreturn]] void refuse_tokenizer(const ModelSource& source, std::string_view what,
                                   std::string_view remedy = "") {
  throw DataError(
      "{}: cannot be exported as GGUF: its tokenizer has {}, which llama.cpp cannot express; try --format "
      "hf{}",
      source.name(), what, remedy);
}

/// Then ignore_merges changes no id.
bool merges_reach_every_token(Vocabulary vocabulary) {
  vocabulary.ignore_merges = false;
  const Merger merger(vocabulary);
  std::vector<TokenId> ids;
  for (TokenId id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    if (!has_rank(vocabulary, id)) continue;
    ids.clear();
    merger.merge(vocabulary.tokens[id], ids);
    if (ids.size() != 1) return false;
  }
  return true;
}

std::string_view pre_tokenizer_name(const ModelSource& source) {
  constexpr std::string_view kRemedy = ", or train the tokenizer with --pattern gpt2 or llama3";
  const Vocabulary& vocabulary = source.tokenizer().vocabulary();
  const std::optional<Pattern> scanner = pattern_between_names(vocabulary);
  const std::optional<std::string_view> pattern = scanner ? name_of(*scanner) : pattern_name(vocabulary);
  if (!pattern) refuse_tokenizer(source, "its own way to cut text", kRemedy);
  const GgufPreTokenizer& best = *std::ranges::max_element(gguf_pre_tokenizers(), {}, [&](const auto& known) {
    return std::tuple(known.pattern == pattern, known.ignore_merges == vocabulary.ignore_merges,
                      known.nfc == vocabulary.normalizer.is_nfc());
  });
  if (best.pattern != pattern) refuse_tokenizer(source, fmt::format("the pattern {}", *pattern), kRemedy);
  if (best.ignore_merges != vocabulary.ignore_merges && !merges_reach_every_token(vocabulary)) {
    refuse_tokenizer(source,
                     fmt::format("the pattern {} {} ignore_merges", *pattern,
                                 vocabulary.ignore_merges ? "with" : "without"),
                     kRemedy);
  }
  return best.name;
}

GgufTokenType type_of_token(const Vocabulary& vocabulary, TokenId id) {
  if (id >= std::ssize(vocabulary.tokens) || vocabulary.tokens[id].empty()) return GgufTokenType::unused;
  if (const auto& characters = vocabulary.characters) {
    const std::string& spelling = characters->spellings[id];
    if (id == characters->unknown) return GgufTokenType::unknown;
    if (fallback_byte(spelling) >= 0) return GgufTokenType::byte;
    // llama.cpp would print a user-defined token's marks. Spaces reach it by merging, as they do in dew.
    if (!vocabulary.is_special(id) && spelling.find(kGgufSpaceMark) != std::string::npos)
      return GgufTokenType::normal;
  }
  if (vocabulary.is_special(id)) return GgufTokenType::control;
  return vocabulary.is_named(id) ? GgufTokenType::user_defined : GgufTokenType::normal;
}

void add_tokens(const Vocabulary& vocabulary, int64_t rows, GgufHeader& header) {
  std::vector<std::string> tokens;
  std::vector<int32_t> types;
  for (TokenId id = 0; id < rows; ++id) {
    const GgufTokenType type = type_of_token(vocabulary, id);
    tokens.push_back(type == GgufTokenType::unused ? fmt::format("[PAD{}]", id) : vocabulary.name_of(id));
    types.push_back(static_cast<int32_t>(type));
  }
  header.add_texts("tokenizer.ggml.tokens", tokens);
  header.add_integers("tokenizer.ggml.token_type", types);
}

void add_byte_level(const ModelSource& source, GgufHeader& header) {
  const Vocabulary& vocabulary = source.tokenizer().vocabulary();
  header.add_text("tokenizer.ggml.model", kGgufByteLevel);
  header.add_text("tokenizer.ggml.pre", pre_tokenizer_name(source));
  add_tokens(vocabulary, source.model_config().vocab_size, header);
  std::vector<std::string> merges;
  merges.reserve(vocabulary.merges.size());
  for (const Merge& merge : vocabulary.merges)
    merges.push_back(vocabulary.name_of(merge.pair.left) + " " + vocabulary.name_of(merge.pair.right));
  header.add_texts("tokenizer.ggml.merges", merges);  // llama.cpp demands the key, even if it is empty
}

/// Whether the normalizer puts a space before every run of text, as llama.cpp can. It may do nothing else
/// but NFC and marking spaces.
bool normalizer_prepends(const ModelSource& source) {
  using Kind = Normalizer::Step::Kind;
  const Normalizer& normalizer = source.tokenizer().vocabulary().normalizer;
  bool prepends = false;
  for (const Normalizer::Step& step : normalizer.steps) {
    const bool fits = step.kind == Kind::prepend ? !std::exchange(prepends, true) : step.pattern == " ";
    if (step.kind != Kind::nfc && (!fits || step.content != kGgufSpaceMark))
      refuse_tokenizer(source, "the normalizer " + printable(normalizer.json()));
  }
  return prepends;
}

void require_sentencepiece_rules(const ModelSource& source, const Metaspace::Settings& metaspace) {
  const Vocabulary& vocabulary = source.tokenizer().vocabulary();
  const CharacterAlphabet& characters = vocabulary.characters.value();
  if (characters.space_mark != kGgufSpaceMark)
    refuse_tokenizer(source, shown(characters.space_mark) + " for a space");
  if (std::ranges::count(vocabulary.byte_ids, kNoToken) > 0)
    refuse_tokenizer(source, "characters with no token and no byte fallback");
  const auto joins_words = [&](const Merge& merge) {
    return characters.spellings[merge.pair.right].starts_with(kGgufSpaceMark);
  };
  if (metaspace.splits && std::ranges::any_of(vocabulary.merges, joins_words))
    refuse_tokenizer(source, "a Metaspace step that splits its own tokens");
  if (const TokenId id = first_token_that_scores_change(vocabulary); id != kNoToken) {
    refuse_tokenizer(
        source, fmt::format("merges that follow from no scores, as for {}", shown(vocabulary.name_of(id))));
  }
}

void add_sentencepiece(const ModelSource& source, GgufHeader& header) {
  const Vocabulary& vocabulary = source.tokenizer().vocabulary();
  const Metaspace::Settings& metaspace = dynamic_cast<const Metaspace&>(*vocabulary.splitter).settings();
  require_sentencepiece_rules(source, metaspace);
  const bool always_prepends = normalizer_prepends(source);
  const bool may_prepend = metaspace.scheme != Metaspace::PrependScheme::never;
  if (may_prepend && !always_prepends) {
    console::warn("{}: unlike its tokenizer, llama.cpp also puts a space before text that starts with one{}",
                  source.name(),
                  metaspace.scheme == Metaspace::PrependScheme::first ? " or follows a special token" : "");
  }
  const int64_t rows = source.model_config().vocab_size;
  header.add_text("tokenizer.ggml.model", kGgufSentencePiece);
  header.add_text("tokenizer.ggml.pre", "default");
  header.add_flag("tokenizer.ggml.add_space_prefix", always_prepends || may_prepend);
  add_tokens(vocabulary, rows, header);
  std::vector<float> scores = scores_from_merges(vocabulary);
  scores.resize(rows, -static_cast<float>(rows));
  header.add_reals("tokenizer.ggml.scores", scores);
}

void add_stripping(const ModelSource& source, GgufHeader& header) {
  const Vocabulary& vocabulary = source.tokenizer().vocabulary();
  const Stripping& stripping = stripping_of(vocabulary);
  if (!stripping.any()) return;
  if (vocabulary.characters && stripping.left.empty() && stripping.right == phi3_rstrip_tokens(vocabulary))
    return header.add_text("general.name", kGgufPhi3Name);
  console::warn(
      "{}: llama.cpp keeps the white space beside tokens such as {}, which have lstrip or rstrip",
      source.name(),
      shown(vocabulary.name_of(*(stripping.left.empty() ? stripping.right : stripping.left).begin())));
}

}  // namespace

void add_gguf_vocabulary(const ModelSource& source, GgufHeader& header) {
  const Vocabulary& vocabulary = source.tokenizer().vocabulary();
  vocabulary.characters ? add_sentencepiece(source, header) : add_byte_level(source, header);
  add_stripping(source, header);
  if (std::ranges::count(vocabulary.normalizer.steps, Normalizer::Step::Kind::nfc, &Normalizer::Step::kind) >
      0)
    console::warn("{}: llama.cpp does not normalise text, so give it text that is in NFC", source.name());
}

}  // namespace dew
