#include <algorithm>
#include <utility>

#include "base/error.h"
#include "chat/chat_layout.h"
#include "chat/jinja_probe.h"
#include "chat/jinja_template.h"
#include "chat/learnt_text.h"
#include "tokenizer/special_matcher.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

/// Finds the special tokens, and the added ones, which may hide them.
SpecialMatcher matcher_of_names(const Vocabulary& vocabulary) {
  std::vector<SpecialMatcher::Special> names;
  for (const std::vector<TokenId>* ids : {&vocabulary.specials, &vocabulary.added}) {
    for (const TokenId id : *ids) names.push_back({vocabulary.name_of(id), id});
  }
  return SpecialMatcher(std::move(names));
}

/// One way to shorten a conversation. After the leading system messages it keeps a question, and all from
/// `rest` on.
struct Shortening {
  std::optional<size_t> question;
  size_t rest = 0;
};

/// From the longest to the shortest. Templates want a question first, and a result after its call. So whole
/// turns go first, and then the calls and results that follow the last question.
std::vector<Shortening> shortenings(std::span<const ChatMessage> messages, size_t systems) {
  std::vector<Shortening> ways;
  std::optional<size_t> question;
  for (size_t index = systems; index < messages.size(); ++index) {
    if (messages[index].role != ChatRole::user) continue;
    question = index;
    if (index > systems) ways.push_back({.rest = index});
  }
  for (size_t index = question ? *question + 2 : systems + 1; index < messages.size(); ++index) {
    if (messages[index].role == ChatRole::assistant) ways.push_back({question, index});
  }
  return ways;
}

class JinjaLayout final : public ChatLayout {
 public:
  JinjaLayout(const JinjaTemplate& chat, const Tokenizer& tokenizer, const std::string& source)
      : tokenizer_(tokenizer),
        names_(matcher_of_names(tokenizer.vocabulary())),
        default_system_(chat.default_system),
        renderer_(chat, tokenizer),
        traits_{.features = probe_features(renderer_)},
        texts_(probe_texts(renderer_, tokenizer)) {
    if (!renders_plain_conversation(renderer_)) renderer_.set_broken(source);
    traits_.strips_reply_start =
        !texts_.before_reply.empty() && without_outer_space(texts_.before_reply).empty();
    traits_.starts_with_bos = texts_.starts_with_bos;
    if (!default_system_.value_or("").empty() && traits_.features.drops_system)
      throw UsageError("--system: the chat template '{}' has no system role; leave it out", chat.name);
    find_end_of_reply();
    // A model's own template may mean such a name as text. A file's was more likely meant for another model.
    const std::string_view end = without_outer_space(texts_.after_reply);
    if (traits_.stop_ids.empty() && chat.name != JinjaTemplate::kModelsOwn && end.starts_with('<') &&
        end.find('>') == end.size() - 1 && !end.starts_with("</"))
      refuse_missing_specials({std::string(end)}, source, chat.name);
  }

  const ChatTraits& traits() const override { return traits_; }

  std::string text(Messages messages, const TemplateInputs& inputs,
                   bool adds_generation_prompt) const override {
    return render(messages, inputs, adds_generation_prompt).text;
  }

  std::vector<ChatExample> examples(Messages messages, const TemplateInputs& inputs,
                                    const std::vector<bool>& is_learnt, PartEncoder& encoder) const override {
    std::vector<ChatExample> all;
    for (const LearntText& text :
         find_learnt_texts(renderer_, texts_, with_default_system(messages), inputs, is_learnt))
      all.push_back(encode(text, encoder));
    return all;
  }

  ChatPrompt prompt(Messages messages, const TemplateInputs& inputs, int64_t budget,
                    PartEncoder& encoder) const override {
    const auto encode_prompt = [&](Messages kept) {
      jinja::Rendered rendered = render(kept, inputs, true);
      rendered.generated.clear();
      return ChatPrompt{encode({.rendered = std::move(rendered)}, encoder).ids,
                        std::ssize(messages) - std::ssize(kept)};
    };
    ChatPrompt whole = encode_prompt(messages);
    if (std::ssize(whole.ids) <= budget) return whole;
    const int64_t systems = leading_system_messages(messages);
    const std::vector<Shortening> ways = shortenings(messages, systems);
    if (ways.empty()) return whole;
    const auto shortened = [&](const Shortening& way) {
      std::vector<ChatMessage> kept(messages.begin(), messages.begin() + systems);
      if (way.question) kept.push_back(messages[*way.question]);
      std::ranges::copy(messages.subspan(way.rest), std::back_inserter(kept));
      return encode_prompt(kept);
    };
    return shortened(*std::partition_point(ways.begin(), ways.end() - 1, [&](const Shortening& way) {
      return std::ssize(shortened(way).ids) > budget;
    }));
  }

 private:
  void find_end_of_reply() {
    const std::string& ending = texts_.after_reply;
    std::optional<SpecialMatcher::Match> end = names_.find(ending, 0);
    for (auto match = end; match && !tokenizer_.is_special(end->id);
         match = names_.find(ending, match->end)) {
      if (tokenizer_.is_special(match->id)) end = match;
    }
    traits_.reply_suffix = ending.substr(0, end ? end->begin : ending.size());
    // Some templates end a reply only by opening the next turn.
    if (!end) end = names_.find(texts_.between_turns, 0);
    if (end) {
      traits_.stop_ids = {end->id};
    } else if (!without_outer_space(texts_.between_turns).empty()) {
      traits_.stop_strings.emplace_back(without_trailing_space(texts_.between_turns));
    }
    const bool closes_with_eos = !without_outer_space(texts_.closing).empty();
    lacks_end_token_ = !closes_with_eos && !names_.find(ending, 0);
    if (lacks_end_token_ || closes_with_eos) traits_.closing_eos = tokenizer_.eos();
  }

  std::vector<ChatMessage> with_default_system(Messages messages) const {
    std::vector<ChatMessage> all;
    if (!default_system_.value_or("").empty() &&
        (messages.empty() || messages.front().role != ChatRole::system))
      all.push_back({ChatRole::system, default_system_.value_or("")});
    all.insert(all.end(), messages.begin(), messages.end());
    return all;
  }

  jinja::Rendered render(Messages messages, const TemplateInputs& inputs, bool adds_generation_prompt) const {
    jinja::Rendered rendered =
        renderer_.render(with_default_system(messages), inputs, adds_generation_prompt);
    if (default_system_ != "" || messages.empty() || messages.front().role == ChatRole::system)
      return rendered;
    // No system message is wanted, so the one that the template makes up is cut out.
    const size_t start = texts_.starts_with_bos ? tokenizer_.marker_names().bos.value().size() : 0;
    const size_t size = texts_.default_system.size();
    if (rendered.text.find(texts_.default_system, start) != start) return rendered;
    rendered.text.erase(start, size);
    const auto moved = [&](size_t at) { return at - std::min(size, at - std::min(at, start)); };
    for (jinja::Span& span : rendered.data) span = {moved(span.begin), moved(span.end)};
    return rendered;
  }

  /// Tokenizers join line breaks, so a run of the template's own is not cut at the end of a reply.
  static size_t after_own_breaks(const jinja::Rendered& rendered, size_t at) {
    const std::string& text = rendered.text;
    while (at > 0 && at < text.size() && text[at - 1] == '\n' && text[at] == '\n' &&
           !touches_data(rendered, at - 1, at + 1))
      ++at;
    return at;
  }

  /// No token spans an edge of what is learnt, so a reply starts after the ids that its prompt ends with.
  static std::vector<size_t> cuts_in(const jinja::Rendered& rendered) {
    std::vector<size_t> cuts = {0, rendered.text.size()};
    for (const jinja::Span& span : rendered.generated)
      cuts.insert(cuts.end(), {span.begin, after_own_breaks(rendered, span.end)});
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  /// A part between each two cuts. A special token is one that the template wrote, all by itself; it belongs
  /// to the part in which it ends.
  ChatParts parts_between(const jinja::Rendered& rendered, const std::vector<size_t>& cuts) const {
    const std::string_view text = rendered.text;
    const auto next_special = [&](size_t from) {
      std::optional<SpecialMatcher::Match> match = names_.find(text, from);
      while (match && (!tokenizer_.is_special(match->id) || touches_data(rendered, match->begin, match->end)))
        match = names_.find(text,
                            touches_data(rendered, match->begin, match->end) ? match->begin + 1 : match->end);
      return match;
    };
    ChatParts parts(cuts.size() - 1);
    size_t at = 0;
    std::optional<SpecialMatcher::Match> special = next_special(0);
    for (size_t part = 0; part < parts.size(); ++part) {
      for (; special && special->end <= cuts[part + 1]; special = next_special(at)) {
        append_text(parts[part], text.substr(at, special->begin - at));
        parts[part].push_back({std::string(tokenizer_.token_bytes(special->id)), true});
        at = special->end;
      }
      const size_t end = std::min(cuts[part + 1], special ? special->begin : text.size());
      append_text(parts[part], text.substr(at, end - at));
      at = end;
    }
    return parts;
  }

  ChatExample encode(const LearntText& text, PartEncoder& encoder) const {
    const jinja::Rendered& rendered = text.rendered;
    const std::vector<size_t> cuts = cuts_in(rendered);
    PartEncoder::Encoded encoded = encoder.encode(parts_between(rendered, cuts));
    const auto ids_before = [&](size_t at) {
      return encoded.starts[std::ranges::lower_bound(cuts, at) - cuts.begin()];
    };
    ChatExample example{.ids = std::move(encoded.ids)};
    for (const jinja::Span& span : rendered.generated) {
      example.weights.resize(ids_before(span.begin), 0);
      example.weights.resize(ids_before(after_own_breaks(rendered, span.end)), 1);
    }
    example.weights.resize(example.ids.size(), 0);
    for (const size_t end : text.reply_ends)
      example.reply_ends.push_back(ids_before(after_own_breaks(rendered, end)));
    if (lacks_end_token_) learn_ends(text, example);
    return example;
  }

  /// Where no token ends a reply, a model would not learn to stop. So it learns the token that opens the next
  /// turn, and EOS after the last.
  void learn_ends(const LearntText& text, ChatExample& example) const {
    for (const int64_t end : example.reply_ends) {
      if (end < std::ssize(example.ids) && tokenizer_.is_special(example.ids[end])) example.weights[end] = 1;
    }
    if (!traits_.closing_eos || text.reply_ends.empty()) return;
    if (!without_outer_space(std::string_view(text.rendered.text).substr(text.reply_ends.back())).empty())
      return;
    example.ids.push_back(*traits_.closing_eos);
    example.weights.push_back(1);
  }

  Tokenizer tokenizer_;
  SpecialMatcher names_;
  std::optional<std::string> default_system_;
  JinjaRenderer renderer_;
  ChatTraits traits_;
  TemplateTexts texts_;
  bool lacks_end_token_ = false;
};

}  // namespace

std::shared_ptr<const ChatLayout> JinjaTemplate::bind(const Tokenizer& tokenizer,
                                                      const std::string& source) const {
  return std::make_shared<JinjaLayout>(*this, tokenizer, source);
}

}  // namespace dew
