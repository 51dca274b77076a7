#include "tokenizer/pretokenize/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/ranges.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <utility>

#include "base/console.h"
#include "base/error.h"
#include "tokenizer/unicode/unicode.h"
#include "tokenizer/vocabulary.h"

namespace dew {
namespace {

using Behavior = SplitStep::Behavior;
using Visit = FunctionRef<void(std::string_view)>;

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

RegexAlphabet alphabet_of(const std::vector<SplitStep>& steps) {
  std::vector<const RegexNode*> trees;
  for (const SplitStep& step : steps) {
    if (step.tree) trees.push_back(step.tree.get());
  }
  return RegexAlphabet(trees);
}

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 200> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

void warn_of_loss() {
  static std::once_flag warned;
  std::call_once(warned, [] { console::warn("the tokenizer's pattern leaves out some of the text"); });
}

}  // namespace

struct PreTokenizer::Matcher {
  Matcher(const std::string& source, Behavior on_match) : behavior(on_match) {
    int error = 0;
    size_t offset = 0;
    code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), 0, &error, &offset,
                             nullptr));
    if (!code) throw RegexError(fmt::format("is one that PCRE2 refuses: {}", pcre2_message(error)));
    has_jit = pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE) == 0;
  }

  Owned<pcre2_code> code{nullptr, pcre2_code_free};
  Behavior behavior;
  bool has_jit;
};

/// PCRE2's working memory for one text.
class PreTokenizer::Search {
 public:
  /// The backtracking limit grows with `text_bytes`, so a long word passes and catastrophic backtracking
  /// fails.
  explicit Search(size_t text_bytes) {
    if (!data_ || !context_) throw std::bad_alloc();
    const size_t steps =
        std::min<size_t>(100'000'000 + 16 * text_bytes, std::numeric_limits<uint32_t>::max());
    pcre2_set_match_limit(context_.get(), static_cast<uint32_t>(steps));
  }

  /// Each piece is a part of `symbols`.
  void split(std::span<const Matcher> matchers, std::string_view symbols, Visit visit) {
    if (matchers.empty()) return visit(symbols);
    const Behavior behavior = matchers.front().behavior;
    size_t begin = 0;  // of what is neither emitted nor dropped yet
    const auto emit = [&](size_t end, bool keep = true) {
      if (end == begin) return;
      const std::string_view piece = symbols.substr(begin, end - begin);
      begin = end;
      if (!keep) return warn_of_loss();
      matchers.size() == 1 ? visit(piece) : split(matchers.subspan(1), piece, visit);
    };
    size_t at = 0;  // the end of the last match
    for (size_t from = 0; const std::optional<Match> match = find(matchers.front(), symbols, from);) {
      from = std::max(match->end, match->begin + 1);
      if (match->end == at) continue;  // ignore an empty match right after the previous one
      if (behavior == Behavior::contiguous) {
        if (match->begin > at) {
          emit(at);
          emit(match->begin);
        }
      } else {
        if (behavior != Behavior::merged_with_previous)
          emit(match->begin, behavior != Behavior::only_matches);
        if (behavior != Behavior::merged_with_next) emit(match->end, behavior != Behavior::removed);
      }
      at = match->end;
    }
    if (behavior == Behavior::contiguous) emit(at);
    emit(symbols.size(), behavior != Behavior::only_matches);
  }

 private:
  struct Match {
    size_t begin;
    size_t end;
  };

  std::optional<Match> find(const Matcher& matcher, std::string_view symbols, size_t from) {
    if (from >= symbols.size()) return std::nullopt;
    const auto run = [&](auto function, uint32_t options) {
      return function(matcher.code.get(), reinterpret_cast<PCRE2_SPTR>(symbols.data()), symbols.size(), from,
                      options, data_.get(), context_.get());
    };
    int result = matcher.has_jit ? run(pcre2_jit_match, 0) : PCRE2_ERROR_JIT_STACKLIMIT;
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = run(pcre2_match, PCRE2_NO_JIT);
    if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (result < 0) {
      throw DataError("the tokenizer's pattern backtracks too much on this text ({}); simplify the pattern",
                      pcre2_message(result));
    }
    const size_t* offsets = pcre2_get_ovector_pointer(data_.get());
    return Match{offsets[0], offsets[1]};
  }

  Owned<pcre2_match_data> data_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

PreTokenizer::PreTokenizer(std::vector<SplitStep> steps, std::span<const std::string> names,
                           Stripping stripping)
    : steps_(std::move(steps)), stripping_(std::move(stripping)), alphabet_(alphabet_of(steps_)) {
  std::vector<Matcher>* matchers = &on_characters_;
  for (const SplitStep& step : steps_) {
    if (step.adds_space) {
      adds_space_ = true;
      matchers = &on_spaced_;
    }
    if (step.tree) matchers->emplace_back(alphabet_.pcre2_source(*step.tree), step.behavior);
    if (step.is_byte_level) matchers = &on_bytes_;
  }
  for (int byte = 0; byte < kByteTokens; ++byte) {
    const char32_t code = first_character(to_byte_level(std::string(1, static_cast<char>(byte)))).code;
    symbol_of_byte_ += static_cast<char>(alphabet_.symbol_of(code));
  }
  find_safe_splits(pairs_in_names(names));
}

PreTokenizer::~PreTokenizer() = default;

/// The adjacent symbols inside any of `names`, including the white space that a token strips.
SymbolPairs PreTokenizer::pairs_in_names(std::span<const std::string> names) const {
  SymbolPairs joined{};
  std::string buffer;
  for (const std::string& name : names) {
    const std::string_view symbols = alphabet_.translate(name, buffer);
    for (size_t at = 1; at < symbols.size(); ++at) {
      joined[static_cast<uint8_t>(symbols[at - 1])].set(static_cast<uint8_t>(symbols[at]));
    }
  }
  if (!stripping_.any()) return joined;
  SymbolSet spaces;
  const std::vector<char32_t> bounds = CodeSet::named("White_Space").bounds();
  for (size_t run = 0; run < bounds.size(); run += 2) {
    for (char32_t code = bounds[run]; code < bounds[run + 1]; ++code) spaces.set(alphabet_.symbol_of(code));
  }
  add_pairs(spaces, SymbolSet().set(), joined);
  if (!stripping_.right.empty()) add_pairs(SymbolSet().set(), spaces, joined);
  return joined;
}

/// A safe split point lies between two symbols if some step always splits there, and neither it nor an
/// earlier step looks from one to the other.
void PreTokenizer::find_safe_splits(SymbolPairs joined) {
  const SymbolSet any = SymbolSet().set();
  for (const SplitStep& step : steps_) {
    if (step.adds_space) add_pairs(any, ~SymbolSet().set(' '), joined);
    if (step.tree) {
      const RegexTraits traits = RegexTraits::of(*step.tree, alphabet_, joined);
      if (traits.looks_behind || traits.may_be_empty) return;
      const bool joins =
          step.behavior == Behavior::merged_with_previous || step.behavior == Behavior::merged_with_next;
      if (step.behavior == Behavior::contiguous) add_pairs(traits.last, traits.first, joined);
      if (step.behavior == Behavior::merged_with_previous) add_pairs(any, traits.first, joined);
      if (step.behavior == Behavior::merged_with_next) add_pairs(traits.last, any, joined);
      for (size_t left = 0; left < kSymbols && !joins; ++left) {
        safe_splits_[left] |= (traits.always_starts[left] ? any : traits.always_starts) & ~joined[left];
      }
    }
    if (step.is_byte_level) return;
  }
}

void PreTokenizer::split(std::string_view text, Preceding /*preceding*/, PieceVisitor visit) const {
  PieceBatcher batcher(visit);
  for_each_piece(text, [&](std::string_view piece) { batcher.add(piece); });
  batcher.flush();
}

void PreTokenizer::for_each_piece(std::string_view text, Visit visit) const {
  if (text.empty()) return;
  Search search(text.size());
  std::string byte_symbols;
  const auto split_bytes = [&](std::string_view piece) {
    if (on_bytes_.empty()) return visit(piece);
    byte_symbols.clear();
    for (const char byte : piece) byte_symbols += symbol_of_byte_[static_cast<uint8_t>(byte)];
    search.split(on_bytes_, byte_symbols, [&](std::string_view part) {
      visit(piece.substr(part.data() - byte_symbols.data(), part.size()));
    });
  };
  if (!adds_space_) return split_characters(search, on_characters_, text, split_bytes);
  std::string spaced;
  split_characters(search, on_characters_, text, [&](std::string_view piece) {
    spaced.assign(piece.starts_with(' ') ? "" : " ").append(piece);
    split_characters(search, on_spaced_, spaced, split_bytes);
  });
}

void PreTokenizer::split_characters(Search& search, std::span<const Matcher> matchers, std::string_view text,
                                    Visit visit) const {
  std::string buffer;
  const std::string_view symbols = alphabet_.translate(text, buffer);
  if (symbols.data() == text.data()) return search.split(matchers, text, visit);
  const char* symbol = symbols.data();
  size_t offset = 0;  // in `text`, of that symbol's character
  const auto advance_to = [&](const char* target) {
    for (; symbol < target; ++symbol) {
      offset += static_cast<uint8_t>(*symbol) < 0x80 ? 1 : first_character(text.substr(offset)).bytes;
    }
    return offset;
  };
  search.split(matchers, symbols, [&](std::string_view piece) {
    const size_t begin = advance_to(piece.data());
    visit(text.substr(begin, advance_to(piece.data() + piece.size()) - begin));
  });
}

size_t PreTokenizer::find_safe_split(std::string_view text, size_t from) const {
  return find_safe_split_between(text, from, [&](char32_t left, char32_t right) {
    return safe_splits_[alphabet_.symbol_of(left)].test(alphabet_.symbol_of(right));
  });
}

const SplitStep* PreTokenizer::single_split() const {
  const bool is_plain =
      steps_.size() == 2 && !steps_.front().regex.empty() && !steps_.back().tree && !adds_space_;
  return is_plain ? &steps_.front() : nullptr;
}

std::string PreTokenizer::identity() const {
  std::vector<std::string_view> steps;
  steps.reserve(steps_.size());
  for (const SplitStep& step : steps_) steps.emplace_back(step.json);
  return fmt::format(R"({{"type": "Sequence", "pretokenizers": [{}]}})", fmt::join(steps, ", "));
}

}  // namespace dew
