#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "base/ascii.h"
#include "base/error.h"
#include "base/printable.h"
#include "interop/gguf/gguf_tokenizer.h"
#include "interop/gguf/gguf_vocabulary.h"
#include "tokenizer/bpe/scored_merges.h"
#include "tokenizer/formats/post_processor.h"
#include "tokenizer/formats/rank_file.h"
#include "tokenizer/formats/tokenizer_writer.h"
#include "tokenizer/pretokenize/metaspace.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

/// Makes a Vocabulary that is complete enough to write as a tokenizer.json, whose reader then checks it.
class GgufTokenizerReader {
 public:
  explicit GgufTokenizerReader(const GgufFile& file) : file_(file) {
    vocabulary_.byte_ids.fill(kNoToken);
    const auto model = file.get<std::string>(kModel);
    if (model != kGgufByteLevel && model != kGgufSentencePiece) {
      file.refuse(kModel, fmt::format("is {}, but dew reads only the BPE tokenizers '{}' and '{}'",
                                      shown(model), kGgufByteLevel, kGgufSentencePiece));
    }
    if (model == kGgufSentencePiece) {
      vocabulary_.characters = {.space_mark = std::string(kGgufSpaceMark), .has_byte_fallback = true};
    }
    read_tokens();
    vocabulary_.characters ? read_sentencepiece() : read_byte_level();
  }

  Tokenizer tokenizer() const {
    const bool is_sentencepiece = vocabulary_.characters.has_value();
    const std::optional<TokenId> bos = read_marker("bos", is_sentencepiece ? 1 : kNoToken);
    const std::optional<TokenId> eos = read_marker("eos", is_sentencepiece ? 2 : kNoToken);
    PostProcessorTokens around;
    // Without the key, llama.cpp adds BOS for just these kinds.
    const bool adds_bos = file_.find<bool>("tokenizer.ggml.add_bos_token")
                              .value_or(is_sentencepiece || vocabulary_.ignore_merges);
    if (bos && adds_bos && vocabulary_.is_named(*bos)) around.before = {*bos};
    const auto name = [&](std::optional<TokenId> id) { return id ? vocabulary_.tokens[*id] : ""; };
    return Tokenizer::parse(write_hf_tokenizer(vocabulary_, write_post_processor(around, vocabulary_)),
                            file_.path().string() + ": its tokenizer", {name(bos), name(eos)});
  }

 private:
  static constexpr std::string_view kModel = "tokenizer.ggml.model";
  static constexpr std::string_view kPre = "tokenizer.ggml.pre";
  static constexpr std::string_view kTokens = "tokenizer.ggml.tokens";
  static constexpr std::string_view kTypes = "tokenizer.ggml.token_type";
  static constexpr std::string_view kScores = "tokenizer.ggml.scores";
  static constexpr std::string_view kMerges = "tokenizer.ggml.merges";

  template <class T>
  std::vector<T> for_each_token(std::string_view key, T if_missing) const {
    std::vector<T> values = file_.find<std::vector<T>>(key).value_or(std::vector(listed_tokens_, if_missing));
    if (values.size() != listed_tokens_)
      file_.refuse(key, fmt::format("has {} values for {} tokens", values.size(), listed_tokens_));
    return values;
  }

  void read_tokens() {
    spellings_ = file_.get<std::vector<std::string>>(kTokens);
    listed_tokens_ = spellings_.size();
    if (std::ssize(spellings_) > kMaxVocabSize)
      file_.refuse(kTokens, fmt::format("has more than the limit of {} tokens", kMaxVocabSize));
    const std::vector<int64_t> types = for_each_token(kTypes, static_cast<int64_t>(GgufTokenType::normal));
    for (TokenId id = 0; id < std::ssize(spellings_); ++id) {
      const auto is = [&](GgufTokenType type) { return types[id] == static_cast<int64_t>(type); };
      if (!is_utf8(spellings_[id]))
        file_.refuse(kTokens, fmt::format("has a token that is not UTF-8, id {}", id));
      if (is(GgufTokenType::unused)) spellings_[id].clear();
      if (spellings_[id].empty()) continue;
      if (is(GgufTokenType::control) || is(GgufTokenType::unknown)) vocabulary_.specials.push_back(id);
      if (is(GgufTokenType::user_defined)) vocabulary_.added.push_back(id);
      if (is(GgufTokenType::unknown) && vocabulary_.characters) vocabulary_.characters->unknown = id;
    }
    while (!spellings_.empty() && spellings_.back().empty()) spellings_.pop_back();
    vocabulary_.tokens = spellings_;
  }

  void read_byte_level() {
    for (TokenId id = 0; id < std::ssize(spellings_); ++id) {
      if (vocabulary_.is_named(id)) continue;
      std::optional<std::string> bytes = from_byte_level(spellings_[id]);
      if (!bytes) file_.refuse(kTokens, fmt::format("has {}, which spells no bytes", shown(spellings_[id])));
      vocabulary_.tokens[id] = *std::move(bytes);
    }
    read_merges();
    const std::string name = file_.find<std::string>(kPre).value_or("default");
    const std::span<const GgufPreTokenizer> known = gguf_pre_tokenizers();
    const auto found = std::ranges::find(known, name, &GgufPreTokenizer::name);
    if (found == known.end()) {
      std::vector<std::string_view> names(known.size());
      std::ranges::transform(known, names.begin(), &GgufPreTokenizer::name);
      file_.refuse(kPre,
                   fmt::format("{}, but dew knows only how to cut text for {}",
                               file_.has(kPre) ? "is " + shown(name) : "is missing", fmt::join(names, ", ")));
    }
    set_pattern(vocabulary_, found->pattern);
    vocabulary_.ignore_merges = found->ignore_merges;
    if (found->nfc) vocabulary_.normalizer = Normalizer::nfc();
  }

  void read_sentencepiece() {
    CharacterAlphabet& characters = vocabulary_.characters.value();
    characters.spellings = spellings_;
    characters.fuses_unknown = true;
    const std::vector<double> scores = for_each_token(kScores, 0.0);
    // Old converters gave every token of a tokenizer.json the same score, and kept its merges.
    if (file_.has(kMerges) && std::ranges::adjacent_find(scores, std::not_equal_to()) == scores.end()) {
      read_merges();
    } else {
      vocabulary_.merges = merges_from_scores(vocabulary_, scores);
    }
    // llama.cpp puts the space before every run of text, even one that starts with a space.
    const bool prepends = file_.find<bool>("tokenizer.ggml.add_space_prefix").value_or(true);
    if (prepends)
      vocabulary_.normalizer.steps = {{Normalizer::Step::Kind::prepend, "", characters.space_mark}};
    vocabulary_.decoder = TokenDecoder::sentencepiece(characters.space_mark, prepends);
    vocabulary_.splitter = std::make_shared<Metaspace>(Metaspace::Settings(), vocabulary_, read_stripping());
  }

  Stripping read_stripping() const {
    const std::string name = ascii_lower_case(file_.find<std::string>("general.name").value_or(""));
    if (name.find("phi3") == std::string::npos && name.find("phi-3") == std::string::npos) return {};
    return {.right = phi3_rstrip_tokens(vocabulary_).value_or(std::set<TokenId>())};
  }

  void read_merges() {
    std::unordered_map<std::string_view, TokenId> ids(spellings_.size());
    for (TokenId id = 0; id < std::ssize(spellings_); ++id) {
      if (!spellings_[id].empty()) ids.emplace(spellings_[id], id);
    }
    for (const std::string& merge : file_.get<std::vector<std::string>>(kMerges)) {
      const size_t space = merge.find(' ', 1);
      if (space == std::string::npos)
        file_.refuse(kMerges, fmt::format("has {}, which is no pair", shown(merge)));
      const auto id_of = [&](std::string_view spelling) {
        const auto found = ids.find(spelling);
        if (found == ids.end())
          file_.refuse(kMerges, fmt::format("needs {}, which is not among the tokens", shown(spelling)));
        make_ordinary(found->second);
        return found->second;
      };
      const std::string left = merge.substr(0, space);
      const std::string right = merge.substr(space + 1);
      vocabulary_.merges.push_back({{id_of(left), id_of(right)}, id_of(left + right)});
    }
  }

  /// Decoding drops a special token, so one that merges make or use becomes an ordinary added one.
  void make_ordinary(TokenId id) {
    if (!vocabulary_.is_special(id)) return;
    std::erase(vocabulary_.specials, id);
    vocabulary_.added.insert(std::ranges::upper_bound(vocabulary_.added, id), id);
  }

  std::optional<TokenId> read_marker(std::string_view role, TokenId usual) const {
    const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
    const int64_t id = file_.find<int64_t>(key).value_or(usual);
    if (id >= 0 && id < std::ssize(spellings_) && !spellings_[id].empty()) return static_cast<TokenId>(id);
    if (file_.has(key)) file_.refuse(key, fmt::format("is {}, which is no token's id", id));
    return std::nullopt;
  }

  const GgufFile& file_;
  size_t listed_tokens_ = 0;
  std::vector<std::string> spellings_;  // by id; empty if unused
  Vocabulary vocabulary_{};
};

}  // namespace

Tokenizer read_gguf_tokenizer(const GgufFile& file) {
  return GgufTokenizerReader(file).tokenizer();
}

}  // namespace dew
