#include "data/items/label_order.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/ascii.h"
#include "base/error.h"

namespace dew {
namespace {

constexpr const char* kDecimalDigits = "0123456789";

/// Prefixes each number with its length, so that bytewise order compares numbers by value.
std::string numeric_key(const std::string& path) {
  std::string key;
  for (size_t at = 0; at < path.size();) {
    const size_t end = std::min(path.find_first_not_of(kDecimalDigits, at), path.size());
    if (end == at) {
      key += path[at++];
      continue;
    }
    const size_t start = std::min(path.find_first_not_of('0', at), end);
    key += fmt::format("{:04}{}", end - start, path.substr(start, end - start));
    at = end;
  }
  return key;
}

/// True for 10.png and 2.png, the order of a sorted listing or a shell glob.
bool has_longer_number_first(const std::string& first, const std::string& second) {
  size_t at = std::ranges::mismatch(first, second).in1 - first.begin();
  while (at > 0 && std::isdigit(static_cast<unsigned char>(first[at - 1])) != 0) --at;
  const auto digits = [&](const std::string& path) {
    return std::min(path.find_first_not_of(kDecimalDigits, at), path.size()) - at;
  };
  return digits(second) > 0 && digits(first) > digits(second) && numeric_key(first) > numeric_key(second);
}

}  // namespace

void require_unambiguous_order(const ImageFiles& files) {
  for (size_t at = 1; at < files.files.size(); ++at) {
    const std::string& first = files.files[at - 1].path;
    const std::string& second = files.files[at].path;
    if (!has_longer_number_first(first, second) &&
        (first < second) == (ascii_lower_case(first) < ascii_lower_case(second)))
      continue;
    throw DataError(
        "--labels: names no files, so its rows go to the images in turn, but programs differ on whether {} "
        "comes before {}; add a column of file names, or give --label-order listed for this order or "
        "--label-order numeric for 2 before 10",
        first, second);
  }
}

void sort_by_numbers(ImageFiles& files) {
  std::ranges::stable_sort(files.files, {}, [](const ImageFile& file) { return numeric_key(file.path); });
}

}  // namespace dew
