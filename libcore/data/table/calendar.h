#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dew {

constexpr int64_t kNanosecondsPerDay = 86'400'000'000'000;

enum class CalendarPart : uint8_t { minute, hour, weekday, day, month };

constexpr std::array<CalendarPart, 5> kCalendarParts = {
    CalendarPart::minute, CalendarPart::hour, CalendarPart::weekday, CalendarPart::day, CalendarPart::month};

std::string_view name_of(CalendarPart part);

/// Every value of the part, in order. Weekdays are ISO 8601's: Monday is 1.
std::vector<std::string> calendar_labels(CalendarPart part);

/// The index among those labels of a time, which is in nanoseconds since 1970 in UTC.
int32_t calendar_index(CalendarPart part, int64_t time);

/// The days since 1970, rounded down.
int64_t day_of(int64_t time);

}  // namespace dew
