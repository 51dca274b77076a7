#include "data/chat/record_tally.h"

#include <algorithm>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"

namespace dew {

void RecordTally::add(const EncodedRecord& result, const std::string& place) {
  unlearnt_.marked += result.unlearnt.marked;
  unlearnt_.rejected += result.unlearnt.rejected;
  unlearnt_.empty += result.unlearnt.empty;
  if (result.unlearnt.empty > 0) with_empty_.add(place);
  if (result.full_length == 0) (result.is_tie ? ties_ : unlearnt_records_).add(place);
  has_unlearnt_ |= result.full_length == 0;
  ignored_keys_.add(result.ignored_keys);
  if (!result.kept.breaks.empty() && !options_.pairs) split_up_.add(place);
  const int64_t kept = result.kept.length();
  if (kept > 0) {
    thinking_.on += result.thinking.on;
    thinking_.off += result.thinking.off;
  }
  if (kept == result.full_length) return;
  lost_tokens_ += result.full_length - kept;
  longest_ = std::max(longest_, result.longest);
  (kept > 0 ? cut_ : skipped_).add(place);
  if (kept == 0 && (shortest_skipped_ == 0 || result.min_length < shortest_skipped_)) {
    shortest_skipped_ = result.min_length;
  }
}

void RecordTally::start_split() {
  shortest_skipped_ = 0;
  has_unlearnt_ = false;
}

void RecordTally::refuse_empty_split(const std::string& inputs) const {
  if (shortest_skipped_ > 0) {
    throw DataError("{}: no {} fits a context of {}; the shortest needs --context {}", inputs,
                    options_.noun(), options_.max_context(), shortest_skipped_ - 1);
  }
  if (!has_unlearnt_) throw DataError("{}: has no {}s", inputs, options_.noun());
  if (options_.pairs) throw DataError("{}: has no pair to learn, as each is marked, empty or a tie", inputs);
  throw DataError("{}: has no reply to learn, as each is marked, rejected or empty", inputs);
}

std::optional<bool> RecordTally::thinks() const {
  if (thinking_.on + thinking_.off == 0) return std::nullopt;
  return thinking_.on >= thinking_.off;
}

void RecordTally::report() const {
  ignored_keys_.report();
  if (unlearnt_.marked + unlearnt_.rejected + unlearnt_.empty > 0) {
    console::note("Replies that are not learnt: {} marked, {} rejected and {} empty.", unlearnt_.marked,
                  unlearnt_.rejected, unlearnt_.empty);
  }
  if (with_empty_.count > 0) {
    console::warn("{} with an empty reply, starting with {}; --learn-empty learns such replies",
                  counted(with_empty_.count, "record"), with_empty_.first);
  }
  if (unlearnt_records_.count > 0) {
    console::note("Left out {} with no other reply, starting with {}.",
                  counted(unlearnt_records_.count, "record"), unlearnt_records_.first);
  }
  if (ties_.count > 0) {
    console::note("Left out {} whose replies are the same, starting with {}.", counted(ties_.count, "pair"),
                  ties_.first);
  }
  if (split_up_.count > 0) {
    console::note("So that each reply follows its own prompt, {} became several, starting with {}.",
                  counted(split_up_.count, "conversation"), split_up_.first);
  }
  if (const std::optional<bool> by_default = thinks()) {
    const int64_t sides = options_.pairs ? 2 : 1;
    console::note("Thinking is on in {} and off in {}, so a model tuned on them {} by default.",
                  counted(thinking_.on / sides, options_.pairs ? "pair" : "example"), thinking_.off / sides,
                  *by_default ? "thinks" : "does not think");
  }
  if (cut_.count > 0) {
    console::warn("cut {} after the last reply that fits the context, starting with {}",
                  counted(cut_.count, "conversation"), cut_.first);
  }
  if (skipped_.count > 0) {
    console::warn("skipped {} as too long for the context, starting with {}",
                  counted(skipped_.count, options_.noun()), skipped_.first);
  }
  if (lost_tokens_ > 0 && options_.model_context && longest_ - 1 > *options_.model_context) {
    console::note(
        "That leaves out {}; the longest conversation needs a context of {}, and the model's is {}.",
        counted(lost_tokens_, "token"), longest_ - 1, *options_.model_context);
  } else if (lost_tokens_ > 0) {
    console::note("That leaves out {}; --context {} would hold every conversation.",
                  counted(lost_tokens_, "token"), longest_ - 1);
  }
}

Manifest::Dropped RecordTally::dropped() const {
  return {cut_.count,       skipped_.count,     lost_tokens_,    bad_records_,
          unlearnt_.marked, unlearnt_.rejected, unlearnt_.empty, ties_.count};
}

}  // namespace dew
