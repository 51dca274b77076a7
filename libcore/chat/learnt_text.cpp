#include "chat/learnt_text.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "chat/prompt_edge.h"
#include "chat/thinking.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

using jinja::Rendered;
using jinja::Span;

/// Up to this many replies, rendering the conversation up to each is the quicker way to find them.
constexpr size_t kFewReplies = 8;
/// For the examples of one conversation, which grow with its square if the template rewrites each reply.
constexpr int64_t kMaxLearntTextBytes = 50'000'000;

/// The last reply of a conversation, after its prompt.
struct WrittenReply {
  Rendered rendered;
  Span span;  // only the closing follows it

  std::string_view text() const { return std::string_view(rendered.text).substr(0, span.end); }
};

class ReplyFinder {
 public:
  using Messages = std::span<const ChatMessage>;

  ReplyFinder(const JinjaRenderer& renderer, const TemplateTexts& texts, Messages messages,
              const TemplateInputs& inputs, const std::vector<bool>& is_learnt)
      : renderer_(renderer),
        texts_(texts),
        messages_(messages),
        inputs_(inputs),
        is_learnt_(is_learnt),
        whole_(renderer.render(messages, inputs, false)) {
    for (size_t index = 0; index < messages.size(); ++index) {
      if (messages[index].role == ChatRole::assistant) replies_.push_back(index);
    }
  }

  std::vector<LearntText> find() const {
    std::optional<LearntText> one;
    if (renderer_.program_for(inputs_).has_generation_blocks()) one = by_blocks();
    if (!one && replies_.size() > kFewReplies) one = by_neighbours();
    if (one) return {*std::move(one)};
    return by_prompts();
  }

 private:
  LearntText unmarked() const { return {.rendered = Rendered{.text = whole_.text, .data = whole_.data}}; }

  Rendered render_finished(Messages messages) const {
    const bool is_whole = messages.data() == messages_.data() && messages.size() == messages_.size();
    return is_whole ? whole_ : renderer_.render(messages, inputs_, false);
  }

  size_t end_before_closing(std::string_view text) const {
    return text.size() - (text.ends_with(texts_.closing) ? texts_.closing.size() : 0);
  }

  /// For a reply that opens the conversation, the template may have no prompt to give.
  Rendered prompt_for(Messages context) const {
    if (context.empty() && !texts_.generation_prompt.empty()) return {};
    try {
      return renderer_.render(context, inputs_, true);
    } catch (const DataError&) {
      if (texts_.generation_prompt.empty() ||
          std::ranges::count(context, ChatRole::user, &ChatMessage::role) > 0)
        throw;
      return {};
    }
  }

  WrittenReply write_last(Messages messages, bool is_learnt) const {
    WrittenReply reply{.rendered = render_finished(messages)};
    Rendered prompt = prompt_for(messages.first(messages.size() - 1));
    if (prompt.text.empty() && !texts_.generation_prompt.empty()) {
      reply.span.begin = start_of_greeting(reply.rendered);
    } else if (reply.rendered.text.starts_with(prompt.text)) {
      reply.span.begin = prompt.text.size();
    } else if (!is_learnt) {
      reply.span.begin = shared_start(prompt, reply.rendered);
    } else {
      align(std::move(prompt), messages.back(), reply);
    }
    reply.span.end = std::max(reply.span.begin, end_before_closing(reply.rendered.text));
    return reply;
  }

  /// It has no prompt, so it follows the generation prompt. Before any question, a template may leave out the
  /// empty thought that turns thinking off.
  size_t start_of_greeting(const Rendered& finished) const {
    const auto start_with = [&](const TemplateInputs& inputs) {
      return end_of_cue(finished, probe_generation_prompt(renderer_, texts_, inputs));
    };
    const std::optional<size_t> start = start_with(inputs_);
    return start ? *start : required(start_with(with_thinking(inputs_, true)));
  }

  /// For a reply whose text does not start with its prompt: puts it after that prompt.
  void align(Rendered prompt, const ChatMessage& message, WrittenReply& reply) const {
    const size_t shared = shared_start(prompt, reply.rendered);
    const size_t last_words = prompt.data.empty() ? 0 : prompt.data.back().end;
    const std::string cue = prompt.text.substr(std::max(shared, last_words));
    std::optional<size_t> start = end_of_cue(reply.rendered, cue);
    // Where the context differs, the reply follows the template's last words in the prompt, wherever those
    // now stand. Mistral's templates show the system message only until the reply is there.
    if (shared >= last_words &&
        (!start || cue.size() <= probe_generation_prompt(renderer_, texts_, inputs_).size())) {
      require_continuation(prompt, reply.rendered, shared, message, inputs_);
      start = shared;
    }
    reply.span.begin = prompt.text.size();
    reply.rendered = spliced(std::move(prompt), reply.rendered, required(start));
  }

  /// The end of the last `cue` that the template wrote, if some of the reply follows it. White space could be
  /// anywhere, so it is no cue.
  std::optional<size_t> end_of_cue(const Rendered& finished, std::string_view cue) const {
    const size_t at =
        without_outer_space(cue).empty() ? std::string::npos : find_last_own_text(finished, cue);
    if (at == std::string::npos || at + cue.size() >= end_before_closing(finished.text)) return std::nullopt;
    return at + cue.size();
  }

  static size_t required(std::optional<size_t> start) {
    if (!start) throw DataError("its start cannot be found, so the template needs {{% generation %}} blocks");
    return *start;
  }

  WrittenReply write(size_t reply) const {
    try {
      return write_last(messages_.first(replies_[reply] + 1), is_learnt_[reply]);
    } catch (const DataError& error) {
      throw DataError("reply {} cannot be learnt: {}; \"train\": false in its message leaves it as context",
                      reply + 1, error.what());
    }
  }

  /// Adds `spans` of the reply to what is learnt. A closing that follows them is learnt too.
  void learn(LearntText& text, size_t reply, std::span<const Span> spans) const {
    if (spans.empty()) return;
    const Span turn{text.reply_ends.empty() ? 0 : text.reply_ends.back(), spans.back().end};
    require_learnt_reasoning(text.rendered, turn, spans.front().begin, messages_[replies_[reply]], reply + 1);
    text.rendered.generated.insert(text.rendered.generated.end(), spans.begin(), spans.end());
    text.reply_ends.push_back(spans.back().end);
  }

  /// The generation blocks, without one that holds only the closing.
  std::span<const Span> reply_blocks(const Rendered& rendered) const {
    const std::span<const Span> blocks = rendered.generated;
    const bool closes = !texts_.closing.empty() && !blocks.empty() &&
                        blocks.back().begin == end_before_closing(rendered.text);
    return blocks.first(blocks.size() - (closes ? 1 : 0));
  }

  /// A question, the reply before, and all from there to this one.
  std::vector<ChatMessage> neighbourhood(size_t reply) const {
    std::vector<ChatMessage> nearby = {ChatMessage{ChatRole::user, "?"}};
    nearby.insert(nearby.end(), &messages_[replies_[reply - 1]], &messages_[replies_[reply]] + 1);
    return nearby;
  }

  /// How many of the generation blocks a reply has, for a template that does not give each one.
  size_t blocks_of(size_t reply) const {
    const auto count = [&](Messages messages) { return reply_blocks(render_finished(messages)).size(); };
    if (reply == 0) return count(messages_.first(replies_[0] + 1));
    const std::vector<ChatMessage> nearby = neighbourhood(reply);
    const size_t with = count(nearby);
    return with - std::min(with, count(Messages(nearby).first(2)));
  }

  /// The generation blocks of each reply.
  std::vector<std::span<const Span>> blocks_by_reply() const {
    const std::span<const Span> blocks = reply_blocks(whole_);
    std::span<const Span> rest = blocks;
    std::vector<std::span<const Span>> all;
    for (size_t reply = 0; reply < replies_.size(); ++reply) {
      size_t count = rest.size();
      if (reply + 1 < replies_.size())
        count = std::min(count, blocks.size() == replies_.size() ? 1 : blocks_of(reply));
      all.push_back(rest.first(count));
      rest = rest.subspan(count);
    }
    return all;
  }

  /// What asking for this reply adds to its context. Empty if it does more than add, or cannot be asked for.
  std::string generation_prompt_of(size_t reply) const try {
    const Messages context = messages_.first(replies_[reply]);
    const Rendered prompt = prompt_for(context);
    const size_t shared = shared_start(prompt, render_finished(context));
    return touches_data(prompt, shared, prompt.text.size()) ? "" : prompt.text.substr(shared);
  } catch (const DataError&) {
    return "";
  }

  bool blocks_follow_prompts(const std::vector<std::span<const Span>>& blocks) const {
    std::map<ChatRole, std::string> cues;  // by the role before, so that the time stays linear
    size_t end = 0;                        // of the reply before
    for (size_t reply = 0; reply < replies_.size(); ++reply) {
      if (blocks[reply].empty()) continue;
      if (is_learnt_[reply] && replies_[reply] > 0) {
        const auto [cue, is_new] = cues.try_emplace(messages_[replies_[reply] - 1].role);
        if (is_new) cue->second = generation_prompt_of(reply);
        if (!follows_cue(whole_, {end, blocks[reply].front().begin}, cue->second)) return false;
      }
      end = blocks[reply].back().end;
    }
    return true;
  }

  /// Nothing if a learnt reply does not stand there as it would after its prompt.
  std::optional<LearntText> by_blocks() const {
    const std::vector<std::span<const Span>> blocks = blocks_by_reply();
    if (!blocks_follow_prompts(blocks)) return std::nullopt;
    LearntText text = unmarked();
    for (size_t reply = 0; reply < replies_.size(); ++reply) {
      if (is_learnt_[reply]) learn(text, reply, blocks[reply]);
    }
    if (reply_blocks(whole_).size() < whole_.generated.size() && !is_learnt_.empty() && is_learnt_.back())
      text.rendered.generated.push_back(whole_.generated.back());
    return text;
  }

  /// In linear time: each reply is rendered after its predecessor alone, and what that adds must be what the
  /// whole text has next. Nothing if it is not, as when the template rewrites earlier turns.
  std::optional<LearntText> by_neighbours() const try {
    LearntText text = unmarked();
    size_t end = 0;  // of the reply before, in the whole text
    for (size_t reply = 0; reply < replies_.size(); ++reply) {
      WrittenReply written;
      std::string known;  // the start of its text, which stands for the whole text up to `end`
      if (reply == 0 || reply + 1 == replies_.size()) {
        written = write(reply);
        known = whole_.text.substr(0, end);
      } else {
        const std::vector<ChatMessage> nearby = neighbourhood(reply);
        written = write_last(nearby, is_learnt_[reply]);
        known = render_finished(Messages(nearby).first(2)).text;
        known.resize(end_before_closing(known));
      }
      if (written.span.begin < known.size() || !written.text().starts_with(known) ||
          !std::string_view(whole_.text).substr(end).starts_with(written.text().substr(known.size())))
        return std::nullopt;
      const Span span{end + written.span.begin - known.size(), end + written.span.end - known.size()};
      end = span.end;
      if (is_learnt_[reply]) learn(text, reply, {&span, 1});
    }
    learn_closing(text);
    return text;
  } catch (const DataError&) {
    return std::nullopt;
  }

  std::vector<LearntText> by_prompts() const {
    std::vector<LearntText> all;
    int64_t bytes = 0;
    for (size_t reply = 0; reply < replies_.size(); ++reply) {
      if (!is_learnt_[reply]) continue;
      WrittenReply written = write(reply);
      if (all.empty() || written.span.begin < all.back().reply_ends.back() ||
          !continues(written.rendered, all.back())) {
        bytes += all.empty() ? 0 : std::ssize(all.back().rendered.text);
        all.emplace_back();
      }
      if (bytes > kMaxLearntTextBytes) {
        throw DataError(
            "needs over {} of examples, as the chat template rewrites its earlier replies; shorten it",
            format_bytes(kMaxLearntTextBytes));
      }
      take_text(all.back(), std::move(written.rendered));
      learn(all.back(), reply, {&written.span, 1});
    }
    if (all.empty()) return {unmarked()};
    const bool has_more = replies_.back() + 1 < messages_.size() || !is_learnt_.back();
    if (has_more && continues(whole_, all.back())) take_text(all.back(), whole_);
    for (LearntText& text : all) learn_closing(text);
    return all;
  }

  static bool continues(const Rendered& longer, const LearntText& text) {
    return longer.text.starts_with(std::string_view(text.rendered.text).substr(0, text.reply_ends.back()));
  }

  static void take_text(LearntText& text, Rendered longer) {
    longer.generated = std::move(text.rendered.generated);
    text.rendered = std::move(longer);
  }

  void learn_closing(LearntText& text) const {
    const size_t start = end_before_closing(text.rendered.text);
    if (start < text.rendered.text.size() && !text.reply_ends.empty() && text.reply_ends.back() == start)
      text.rendered.generated.push_back({start, text.rendered.text.size()});
  }

  const JinjaRenderer& renderer_;
  const TemplateTexts& texts_;
  Messages messages_;
  const TemplateInputs& inputs_;
  const std::vector<bool>& is_learnt_;
  Rendered whole_;
  std::vector<size_t> replies_;  // in `messages_`
};

}  // namespace

std::vector<LearntText> find_learnt_texts(const JinjaRenderer& renderer, const TemplateTexts& texts,
                                          std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                                          const std::vector<bool>& is_learnt) {
  return ReplyFinder(renderer, texts, messages, inputs, is_learnt).find();
}

}  // namespace dew
