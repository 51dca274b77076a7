#include "io/table/tally.h"

#include <bit>
#include <span>
#include <utility>

#include "base/printable.h"
#include "io/table/ascii.h"
#include "io/table/numbers.h"
#include "io/table/short_text.h"
#include "io/table/times.h"

namespace dew::table {
namespace {

/// A bit for each Trait.
using Traits = uint32_t;
static_assert(static_cast<int>(Trait::count) <= 32);

constexpr size_t kDigitsThatAlwaysFit = 18;
constexpr size_t kLongestUnit = 6;
constexpr std::array<std::string_view, 5> kUnitSigns = {"%", "$", "\u20ac", "\u00a3", "\u00a5"};

constexpr Traits bit(Trait trait, bool holds = true) {
  return holds ? Traits{1} << static_cast<int>(trait) : 0;
}

Traits traits_of_integer(const NumberParts& number, std::string_view text) {
  const bool is_plain =
      !number.is_grouped && number.whole.size() + (text.starts_with('-') ? 1 : 0) == text.size();
  return bit(Trait::decorated_whole, !is_plain) |
         bit(Trait::zero_padded, number.whole.size() > 1 && number.whole.front() == '0') |
         bit(Trait::beyond_64_bits, number.whole.size() > kDigitsThatAlwaysFit && !number.integer());
}

/// 1.234 or 1,234
bool may_be_thousands(const NumberParts& number) {
  return number.fraction.size() == 3 && !number.is_grouped && number.exponent.empty() &&
         !number.whole.empty() && number.whole.size() <= 3 && number.whole.front() != '0';
}

bool is_whole_as_float(std::string_view text) {
  if (!text.ends_with(".0")) return false;
  take(text, '-');
  const std::string_view digits = take_digits(text);
  return text == ".0" && !digits.empty() && digits.size() <= kExactDoubleDigits &&
         (digits == "0" || digits.front() != '0');
}

/// 0 if it is not a number.
Traits traits_of_number(const TableCell& cell, bool among_semicolons) {
  std::optional<NumberParts> number = scan_number(cell.text, DecimalMark::point);
  const bool fits_point = number.has_value();
  if (!fits_point) number = scan_number(cell.text, DecimalMark::comma);
  if (!number) return 0;
  const bool may_overflow = !number->exponent.empty() || number->whole.size() > kDigitsThatAlwaysFit;
  if (may_overflow && !number->real()) return 0;

  const Traits traits = bit(Trait::number) | bit(Trait::quoted_number, cell.kind == CellKind::text) |
                        bit(Trait::whole_as_float, is_whole_as_float(cell.text));
  if (cell.kind == CellKind::real) return traits | bit(Trait::fractional);
  if (may_be_thousands(*number)) {
    return traits | bit(Trait::ambiguous_point) |
           bit(Trait::ambiguous_point_among_semicolons, among_semicolons);
  }
  const bool groups_by_mark =
      number->is_grouped && number->whole.find_first_of(".,") != std::string_view::npos;
  if (groups_by_mark && fits_point && scan_number(cell.text, DecimalMark::comma)) {
    return traits | bit(Trait::ambiguous_comma);
  }
  return traits | (number->looks_whole() ? traits_of_integer(*number, cell.text) : bit(Trait::fractional)) |
         bit(fits_point ? Trait::proves_point : Trait::proves_comma,
             groups_by_mark || number->has_decimal_mark);
}

Traits traits_of_time(const TimeParts& time) {
  if (!time.needs_order) {
    if (time.epoch_nanoseconds(DateOrder::ymd))
      return bit(time.is_partial ? Trait::partial_time : Trait::time);
    return bit(time.is_partial ? Trait::word : Trait::impossible_time);
  }
  const std::optional<int64_t> dmy = time.epoch_nanoseconds(DateOrder::dmy);
  const std::optional<int64_t> mdy = time.epoch_nanoseconds(DateOrder::mdy);
  const std::optional<int64_t> ymd = time.epoch_nanoseconds(DateOrder::ymd);
  if (!dmy && !mdy && !ymd) return bit(Trait::impossible_time);
  return bit(Trait::time) | bit(Trait::unordered) | bit(Trait::not_dmy, !dmy) | bit(Trait::not_mdy, !mdy) |
         bit(Trait::not_ymd, !ymd) | bit(Trait::dmy_unlike_mdy, dmy && mdy && dmy != mdy) |
         bit(Trait::may_be_ymd, ymd && time.date_separator == '-');
}

/// $12, 12% or 12 kg
bool is_number_with_unit(std::string_view text) {
  const auto is_number = [](std::string_view part) {
    return scan_number_with_any_mark(part, DecimalMark::point).has_value();
  };
  if (is_letter(text.front())) return false;
  take(text, '-');
  for (const std::string_view sign : kUnitSigns) {
    if (text.starts_with(sign)) return is_number(text.substr(sign.size()));
    if (text.ends_with(sign)) return is_number(text.substr(0, text.size() - sign.size()));
  }
  const size_t space = text.rfind(' ');
  return space != std::string_view::npos && text.size() - space <= kLongestUnit &&
         is_number(text.substr(0, space));
}

Traits traits_of(const TableCell& cell, bool among_semicolons) {
  if (cell.kind == CellKind::missing) return bit(Trait::missing);
  if (cell.kind == CellKind::maybe_missing) return bit(Trait::maybe_missing);
  if (is_letter(cell.text.front())) {
    if (ColumnReading::boolean(cell)) return bit(Trait::boolean);
    if (std::ranges::none_of(cell.text, [](char character) { return is_digit(character); }))
      return bit(Trait::word);
  } else if (const bool is_iso = cell.text.size() >= 10 && cell.text[4] == '-' && cell.text[7] == '-';
             !is_iso) {
    if (const Traits traits = traits_of_number(cell, among_semicolons)) return traits;
  }
  if (const std::optional<TimeParts> time = scan_time(cell.text)) return traits_of_time(*time);
  return bit(Trait::word) | bit(Trait::with_unit, is_number_with_unit(cell.text));
}

/// A spreadsheet drops the leading zero of a day or a month.
bool is_other_compact_date(std::string_view text, bool or_short_year) {
  if (text.size() == 6) return or_short_year && scan_compact_time("20" + std::string(text));
  if (text.size() != 7 && text.size() != 8) return false;
  const std::string_view year = text.substr(text.size() - 4);
  if (!year.starts_with("19") && !year.starts_with("20")) return false;
  const std::string rest = (text.size() == 7 ? "0" : "") + std::string(text.substr(0, text.size() - 4));
  return scan_compact_time(std::string(year) + rest) ||
         scan_compact_time(std::string(year) + rest.substr(2) + rest.substr(0, 2));
}

constexpr size_t kShortestCompactDate = 6;

/// The first row from `row` on, and the last at most, that may have a trait besides being a number.
size_t skip_small_integers(std::span<const TableCell> cells, size_t row) {
  for (; row + 1 < cells.size(); ++row) {
    const std::string_view text = cells[row].text;
    if (cells[row].kind != CellKind::untyped || text.empty() || text.size() > kShortestCompactDate) break;
    const uint64_t digits = short_text_digits(text);
    // One branch for both tests: 0 alone has no padding.
    if ((non_digits(digits) | (static_cast<uint64_t>(text.front() == '0') * (text.size() - 1))) != 0) break;
  }
  return row;
}

/// Finds the traits of the cells of one column, with short cuts for plain numbers and repeated words.
class TraitFinder {
 public:
  TraitFinder(bool among_semicolons, bool with_compact_times)
      : among_semicolons_(among_semicolons), with_compact_times_(with_compact_times) {}

  [[gnu::always_inline]] Traits find(const TableCell& cell) {
    if (cell.kind != CellKind::untyped || cell.text.empty()) return find_in_full(cell);
    if (const PlainNumber plain(cell.text); plain.is_clear())
      return with_date_traits(of_plain(plain, cell.text), cell.text);
    if (cell.text.size() >= sizeof(uint64_t)) return find_in_full(cell);
    const uint64_t text = short_text_word(cell.text) | uint64_t{cell.text.size()} << 56;
    Known& known = known_[text * 0x9e3779b97f4a7c15 >> 56];
    if (known.text != text) known = {text, find_in_full(cell)};
    return known.traits;
  }

 private:
  struct Known {
    uint64_t text = 0;
    Traits traits = 0;
  };

  static Traits of_plain(const PlainNumber& plain, std::string_view text) {
    // Products of bits in place of &&, whose branches would be mispredicted.
    const auto is = [](bool holds) { return static_cast<Traits>(holds); };
    const Traits is_padded = is(plain.whole > 1) & is(text.front() == '0');
    if (plain.is_integer()) return bit(Trait::number) | bit(Trait::zero_padded) * is_padded;
    return bit(Trait::number) | bit(Trait::fractional) | bit(Trait::proves_point) |
           bit(Trait::whole_as_float) * (is(plain.fraction == 1) & is(text.back() == '0') & ~is_padded);
  }

  [[gnu::always_inline]] Traits with_date_traits(Traits number, std::string_view text) const {
    if (with_compact_times_)
      number |= bit(scan_compact_time(text) ? Trait::compact_time : Trait::no_compact_time);
    const bool may_be_date = text.size() >= kShortestCompactDate + (with_compact_times_ ? 0 : 1);
    return number |
           bit(Trait::other_compact_date, may_be_date && is_other_compact_date(text, with_compact_times_));
  }

  Traits find_in_full(const TableCell& cell) const {
    const Traits traits = traits_of(cell, among_semicolons_);
    return (traits & bit(Trait::number)) != 0 ? with_date_traits(traits, cell.text) : traits;
  }

  bool among_semicolons_;
  bool with_compact_times_;
  std::array<Known, 256> known_;
};

}  // namespace

Tally::Tally(const RowBatch& batch, size_t column, bool with_compact_times) {
  TraitFinder finder(batch.source->delimiter == ";", with_compact_times);
  const std::span<const TableCell> cells = batch.columns[column];
  const auto add_run = [&](Traits traits, size_t first, size_t end) {
    for (; traits != 0; traits &= traits - 1) {
      TraitCount& entry = counts_[std::countr_zero(traits)];
      if (!entry)
        entry = {0, batch.first_row + static_cast<int64_t>(first), batch.source, batch.lines[first],
                 shown(cells[first].text, QuoteStyle::single)};
      entry.count += static_cast<int64_t>(end - first);
    }
  };
  Traits run = 0;
  size_t first = 0;
  for (size_t row = 0; row < cells.size(); ++row) {
    if (run == bit(Trait::number)) row = skip_small_integers(cells, row);
    const Traits traits = finder.find(cells[row]);
    if (traits != run) add_run(std::exchange(run, traits), std::exchange(first, row), row);
  }
  add_run(run, first, cells.size());
}

void Tally::add(const Tally& later) {
  for (size_t trait = 0; trait < counts_.size(); ++trait) {
    if (counts_[trait]) {
      counts_[trait].count += later.counts_[trait].count;
    } else if (later.counts_[trait]) {
      counts_[trait] = later.counts_[trait];
    }
  }
}

}  // namespace dew::table
