#include "data/table/calendar.h"

#include <chrono>

namespace dew {
namespace {

struct PartLabels {
  std::string_view name;
  int first = 0;
  int last = 0;
};

constexpr std::array<PartLabels, kCalendarParts.size()> kPartLabels = {
    {{"minute", 0, 59}, {"hour", 0, 23}, {"weekday", 1, 7}, {"day", 1, 31}, {"month", 1, 12}}};

}  // namespace

std::string_view name_of(CalendarPart part) {
  return kPartLabels[static_cast<size_t>(part)].name;
}

std::vector<std::string> calendar_labels(CalendarPart part) {
  const PartLabels& range = kPartLabels[static_cast<size_t>(part)];
  std::vector<std::string> labels;
  for (int value = range.first; value <= range.last; ++value) labels.push_back(std::to_string(value));
  return labels;
}

int32_t calendar_index(CalendarPart part, int64_t time) {
  namespace chrono = std::chrono;
  const auto minutes = chrono::floor<chrono::minutes>(chrono::nanoseconds(time));
  const chrono::sys_days day{chrono::floor<chrono::days>(minutes)};
  const auto minute = static_cast<int32_t>((minutes - day.time_since_epoch()).count());
  switch (part) {
    case CalendarPart::minute: return minute % 60;
    case CalendarPart::hour: return minute / 60;
    case CalendarPart::weekday: return static_cast<int32_t>(chrono::weekday(day).iso_encoding()) - 1;
    case CalendarPart::day: return static_cast<int32_t>(unsigned{chrono::year_month_day(day).day()}) - 1;
    default: return static_cast<int32_t>(unsigned{chrono::year_month_day(day).month()}) - 1;
  }
}

int64_t day_of(int64_t time) {
  return time / kNanosecondsPerDay - (time % kNanosecondsPerDay < 0 ? 1 : 0);
}

}  // namespace dew
