#include "infer/score/choices.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "infer/generate/decoder.h"
#include "infer/generate/sequence_cache.h"
#include "infer/score/target_scorer.h"

namespace dew {
namespace {

/// Questions are batched until they take this much cache, so that even short choices fill a pass.
constexpr int64_t kGroupSlots = 4096;

struct OpenQuestion {
  const Question& question;
  int64_t start = 0;                             // in the cache
  std::vector<TokenId> fed;                      // what the cache holds there
  std::vector<std::vector<TargetScore>> scores;  // of each choice's ids
};

/// The input that scores a choice, truncated from the left if it is too long.
std::vector<TokenId> inputs_for(const Question& question, const Choice& choice, int64_t context) {
  std::vector<TokenId> ids = question.context;
  ids.insert(ids.end(), choice.ids.begin(), choice.ids.end() - 1);
  ids.erase(ids.begin(), ids.end() - std::min(std::ssize(ids), context));
  return ids;
}

int64_t slots_for(const Question& question, int64_t context) {
  int64_t longest = 0;
  for (const Choice& choice : question.choices) longest = std::max(longest, std::ssize(choice.ids));
  return std::min(std::ssize(question.context) + longest - 1, context);
}

/// Scores choice `index` of each question that has one, reusing what the previous choice left in the cache.
void score_round(const ModelConfig& config, std::span<OpenQuestion> group, size_t index, Decoder& decoder,
                 TargetScorer& targets) {
  std::vector<Decoder::Feed> feeds;
  std::vector<OpenQuestion*> members;
  for (OpenQuestion& open : group) {
    if (index >= open.question.choices.size()) continue;
    const Choice& choice = open.question.choices[index];
    const int64_t outputs = std::ssize(choice.ids);
    std::vector<TokenId> ids = inputs_for(open.question, choice, config.context);
    const bool has_same_angles = config.is_long(std::ssize(open.fed)) == config.is_long(std::ssize(ids));
    const int64_t kept =
        has_same_angles ? std::min(shared_length(open.fed, ids), std::ssize(ids) - outputs) : 0;
    open.fed = std::move(ids);
    open.scores.emplace_back(outputs);
    feeds.push_back({open.start, kept, std::span(open.fed).subspan(kept), outputs});
    members.push_back(&open);
  }
  std::span<const float> hidden = decoder.hidden_states(feeds);
  for (OpenQuestion* open : members) {
    const std::vector<TokenId>& ids = open->question.choices[index].ids;
    for (size_t at = 0; at < ids.size(); ++at, hidden = hidden.subspan(config.width)) {
      targets.add(hidden.first(config.width), ids[at], open->scores[index][at]);
    }
  }
}

Answer judge(const OpenQuestion& open) {
  Answer answer;
  std::vector<double> per_character;
  for (size_t index = 0; index < open.scores.size(); ++index) {
    double sum = 0;
    for (const TargetScore& score : open.scores[index]) sum += score.logprob;
    answer.logprobs.push_back(sum);
    per_character.push_back(sum / static_cast<double>(open.question.choices[index].characters));
  }
  answer.best = std::ranges::max_element(answer.logprobs) - answer.logprobs.begin();
  answer.best_per_character = std::ranges::max_element(per_character) - per_character.begin();
  return answer;
}

}  // namespace

void answer_questions(LanguageModel& model, std::span<const Question> questions,
                      FunctionRef<void(const Question&, const Answer&)> visit) {
  TargetScorer targets(model);
  Decoder decoder(model);
  const int64_t group_slots = std::min(decoder.max_slots() / 4, kGroupSlots);
  while (!questions.empty()) {
    std::vector<OpenQuestion> group;
    int64_t slots = 0;
    size_t rounds = 0;
    for (const Question& question : questions) {
      const int64_t needed = slots_for(question, model.config.context);
      if (slots > 0 && slots + needed > group_slots) break;
      decoder.check_room(needed, fmt::format("the question on line {}", question.line));
      rounds = std::max(rounds, question.choices.size());
      group.push_back({.question = question, .start = std::exchange(slots, slots + needed)});
    }
    questions = questions.subspan(group.size());
    decoder.reserve(questions.empty() ? slots : std::max(slots, group_slots));
    for (size_t index = 0; index < rounds; ++index) score_round(model.config, group, index, decoder, targets);
    targets.flush();
    for (const OpenQuestion& open : group) visit(open.question, judge(open));
  }
}

}  // namespace dew
