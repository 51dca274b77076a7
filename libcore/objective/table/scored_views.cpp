#include "objective/table/scored_views.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace dew {

ScoredViews::ScoredViews(std::unique_ptr<ScoredSequences> sequences, const EventTask& task,
                         const ModelConfig& model, size_t columns, std::optional<int64_t> stride)
    : sequences_(std::move(sequences)),
      task_(task),
      context_(model.context),
      shared_rows_(task.shares_first_view(model) ? model.context : 0),
      columns_(columns),
      stride_(model.context) {
  // A masked model has targets throughout a view, so its views never overlap.
  if (task.is_causal()) stride_ = stride ? *stride : affordable_stride();
  ends_ = view_ends(stride_);
  pack();
  if (task.kind == EventTask::Kind::next_occurrence) find_occurrences();
}

ScoredViews::Rows ScoredViews::rows_of(int64_t sequence) const {
  const int64_t begin = std::max<int64_t>(sequences_->history(sequence) - task_.target_offset, 0);
  return {begin, std::max(sequences_->length(sequence) - task_.target_offset, begin)};
}

int64_t ScoredViews::strided_views(const Rows& rows, int64_t stride) const {
  return divide_up(std::max<int64_t>(rows.end - std::max(rows.begin, shared_rows_), 0), stride);
}

std::vector<int64_t> ScoredViews::view_ends(int64_t stride) const {
  std::vector<int64_t> ends;
  ends.reserve(sequences_->count());
  for (int64_t sequence = 0, views = 0; sequence < sequences_->count(); ++sequence) {
    const Rows rows = rows_of(sequence);
    const int64_t strided = strided_views(rows, stride);
    views += strided + (rows.end - strided * stride > rows.begin ? 1 : 0);
    ends.push_back(views);
  }
  return ends;
}

/// Every target still sees half the context or more.
int64_t ScoredViews::affordable_stride() const {
  constexpr int64_t kMaxExtraViews = 2048;
  const int64_t max_views = view_ends(context_).back() + kMaxExtraViews;
  int64_t stride = 1;
  while (4 * stride <= context_ && view_ends(stride).back() > max_views) stride *= 2;
  return stride;
}

ScoredViews::Rows ScoredViews::scored_in(int64_t sequence, int64_t index) const {
  const Rows rows = rows_of(sequence);
  const int64_t from_last = ends_[sequence] - 1 - index;
  const int64_t end = rows.end - from_last * stride_;
  return {from_last < strided_views(rows, stride_) ? std::max(end - stride_, rows.begin) : rows.begin, end};
}

/// Views stay in order, so that events are scored in order.
void ScoredViews::pack() {
  int64_t room = 0;
  for (int64_t index = 0, sequence = 0; index < ends_.back(); ++index) {
    while (ends_[sequence] <= index) ++sequence;
    const int64_t length = std::min(scored_in(sequence, index).end, context_);
    if (length > room || !task_.packs) {
      example_ends_.push_back(index);
      room = context_;
    }
    room -= length;
    ++example_ends_.back();
  }
}

Range ScoredViews::views_of(int64_t example) const {
  if (example_ends_.empty()) return {};
  return {example == 0 ? 0 : example_ends_[example - 1], example_ends_[example]};
}

void ScoredViews::find_occurrences() {
  constexpr int64_t kEventsPerRead = 1 << 12;
  Events events(columns_, kEventsPerRead);
  const std::span<const float> ids = events.column(task_.occurrence.column);
  for (int64_t sequence = 0; sequence < sequences_->count(); ++sequence) {
    const int64_t length = sequences_->length(sequence);
    for (int64_t first = sequences_->history(sequence); first < length; first += kEventsPerRead) {
      const int64_t count = std::min(kEventsPerRead, length - first);
      sequences_->read(sequence, first, first + count, events, 0);
      for (int64_t event = 0; event < count; ++event) {
        if (std::ranges::binary_search(task_.occurrence.ids, static_cast<int32_t>(ids[event])))
          occurrences_.emplace_back(sequence, first + event);
      }
    }
  }
}

std::optional<int64_t> ScoredViews::later_answer(int64_t sequence, int64_t from) const {
  if (task_.kind == EventTask::Kind::final_value) return sequences_->length(sequence) - 1;
  const auto next = std::ranges::lower_bound(occurrences_, std::pair(sequence, from));
  return next != occurrences_.end() && next->first == sequence ? std::optional(next->second) : std::nullopt;
}

ScoredViews::View ScoredViews::read(int64_t index) const {
  const int64_t offset = task_.target_offset;
  const int64_t sequence = std::ranges::upper_bound(ends_, index) - ends_.begin();
  const auto [begin, end] = scored_in(sequence, index);
  View view{.events = Events(columns_, context_ + offset + 1),
            .pad = std::max<int64_t>(context_ - end, 0),
            .first_scored = context_ - (end - begin),
            .sequence = sequence,
            .position = end - context_};
  sequences_->read(sequence, view.position + view.pad, end + offset, view.events, view.pad);
  if (const std::optional<int64_t> answer = later_answer(sequence, end + offset)) {
    sequences_->read(sequence, *answer, *answer + 1, view.events, context_ + offset);
    view.has_later_answer = true;
  }
  return view;
}

}  // namespace dew
