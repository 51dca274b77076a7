#include "objective/table/event_questions.h"

#include <algorithm>

namespace dew {
namespace {

float masked_cell(const Column& column, MaskPlan::Action action, Random random) {
  if (action == MaskPlan::Action::mask || (!column.is_real() && column.classes() == kFirstLabelId))
    return column.missing();
  if (column.is_real()) return random.normal(0);
  return static_cast<float>(kFirstLabelId + random.below(column.classes() - kFirstLabelId, 0));
}

void ask_ahead(const EventFeed& feed, int64_t later_answer, AskedView& view) {
  const EventTask& task = feed.task();
  const auto is_answer = [&](int64_t at) {
    if (task.kind != EventTask::Kind::next_occurrence) return task.kind == EventTask::Kind::causal;
    return std::ranges::binary_search(task.occurrence.ids,
                                      static_cast<int32_t>(view.events.column(task.occurrence.column)[at]));
  };
  const int64_t first_target = view.start + task.target_offset;
  int64_t answer = later_answer;
  for (int64_t row = feed.context() - 1; row >= 0 && first_target + row >= view.first_valid; --row) {
    if (is_answer(first_target + row)) answer = first_target + row;
    view.questions[row] = {answer,
                           view.start + row >= view.first_valid ? view.start + row : AskedView::kNoEvent};
  }
}

void hide(const EventFeed& feed, const MaskPlan& mask_plan, AskedView& view) {
  const std::vector<Column>& columns = feed.schema().columns;
  Events& masked = view.masked.emplace(view.events);
  int64_t at = view.start + feed.context() - std::ssize(mask_plan.actions);
  int64_t last_seen = AskedView::kNoEvent;
  for (const MaskPlan::Action action : mask_plan.actions) {
    if (action == MaskPlan::Action::unselected) {
      last_seen = at++;
      continue;
    }
    view.questions[at - view.start] = {at, last_seen};
    for (size_t column = 0; action != MaskPlan::Action::keep && column < columns.size(); ++column)
      masked.column(column)[at] =
          masked_cell(columns[column], action, mask_plan.replacements.fork(at).fork(column));
    ++at;
  }
}

}  // namespace

AskedView AskedView::ask(const EventFeed& feed, const EventView& view, int64_t later_answer,
                         const MaskPlan& mask_plan) {
  AskedView asked{.events = view.events, .start = view.start, .first_valid = view.first_valid};
  asked.questions.resize(feed.context());
  feed.task().is_causal() ? ask_ahead(feed, later_answer, asked) : hide(feed, mask_plan, asked);
  return asked;
}

AskedExample fill_views(const EventFeed& feed, Inputs& inputs, int64_t slot,
                        std::span<const AskedView> views) {
  std::vector<EventView> shown;
  shown.reserve(views.size());
  for (const AskedView& view : views) shown.push_back(view.shown());
  AskedExample example{.events = feed.fill(inputs, slot, shown)};

  const int64_t context = feed.context();
  for (int64_t end = context - example.events; const AskedView& view : views) {
    end += context - view.shown().pad(context);
    for (int64_t row = 0; row < context; ++row) {
      if (view.questions[row].answer != AskedView::kNoEvent)
        example.rows.push_back({&view, view.questions[row], end - context + row});
    }
  }
  return example;
}

}  // namespace dew
