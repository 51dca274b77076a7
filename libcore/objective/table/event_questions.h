#pragma once

#include <optional>
#include <vector>

#include "objective/table/event_feed.h"

namespace dew {

/// A view, with the event that each of its rows is to predict. The objectives for events differ only in this.
struct AskedView {
  static constexpr int64_t kNoEvent = -1;

  /// As indices into `events`.
  struct Question {
    int64_t answer = kNoEvent;
    int64_t last_seen = kNoEvent;  // the event that a baseline repeats
    float weight = 1;
  };

  Events events;
  std::optional<Events> masked;  // what the model reads, if that differs
  int64_t start = 0;
  int64_t first_valid = 0;
  std::vector<Question> questions;  // for each row

  /// `later_answer` is the target of the rows that have none in the view. Only `masked` reads `mask_plan`,
  /// which covers the rows that are not padding.
  static AskedView ask(const EventFeed& feed, const EventView& view, int64_t later_answer,
                       const MaskPlan& mask_plan);

  EventView shown() const { return {masked ? *masked : events, start, first_valid}; }
  /// Takes the questions off the rows before `row`.
  void skip_rows_before(int64_t row) { std::fill_n(questions.begin(), row, Question()); }
};

/// A question's place in an example.
struct AskedRow {
  const AskedView* view = nullptr;
  AskedView::Question question;
  int64_t row = 0;

  float answer(size_t column) const { return view->events.column(column)[question.answer]; }
};

struct AskedExample {
  int64_t events = 0;  // that the model reads
  std::vector<AskedRow> rows;
};

/// Fills a slot with the views, which must outlive the result. Only a view that is alone may have questions
/// in its padding.
AskedExample fill_views(const EventFeed& feed, Inputs& inputs, int64_t slot,
                        std::span<const AskedView> views);

}  // namespace dew
