#include "data/mixture.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "chat/chat_template.h"
#include "data/batch_order.h"
#include "io/file/sha256.h"

namespace dew {
namespace {

__extension__ using Wide = unsigned __int128;

constexpr double kAllSlots = 0x1p40;

struct WeightedFolder {
  Path folder;
  double weight = 1;
};

/// An existing path is never split at a colon.
WeightedFolder parse(const std::string& argument) {
  const size_t colon = argument.rfind(':');
  std::error_code ignored;
  if (colon == std::string::npos || std::filesystem::exists(argument, ignored)) return {argument};
  WeightedFolder result{argument.substr(0, colon), 0};
  const char* end = argument.data() + argument.size();
  const bool is_number = std::from_chars(argument.data() + colon + 1, end, result.weight).ptr == end;
  if (is_number && result.weight > 0 && result.weight < 1e30) return result;
  if (!std::filesystem::exists(result.folder, ignored)) return {argument};
  throw UsageError("--data {}: after the colon comes a weight above 0, such as 0.3", argument);
}

std::string name_of(const Path& folder) {
  const Path whole = std::filesystem::absolute(folder).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

std::optional<ChatTemplate> template_of_dataset(const Dataset& dataset) {
  const std::optional<std::string> stored = dataset.chat_template();
  return stored ? std::optional(ChatTemplate::parse(*stored, dataset.folder())) : std::nullopt;
}

void require_same_template(const Dataset& one, const Dataset& other) {
  const std::optional<ChatTemplate> first = template_of_dataset(one);
  const std::optional<ChatTemplate> second = template_of_dataset(other);
  if (!first || !second || first->agrees_with(*second, one.codec().tokenizer())) return;
  throw DataError("{} and {} have different chat templates, and a model has one; make both with the same one",
                  one.folder().string(), other.folder().string());
}

}  // namespace

Mixture::Mixture(const std::vector<std::string>& arguments) {
  if (arguments.size() > kMaxParts) throw UsageError("--data: at most {} datasets can be mixed", kMaxParts);
  double total = 0;
  for (const std::string& argument : arguments) {
    const auto [folder, weight] = parse(argument);
    Part part{.dataset = Dataset::open(folder), .name = name_of(folder), .share = weight};
    if (!parts_.empty()) require_codec(*part.dataset, codec(), main().folder());
    for (const Part& earlier : parts_) {
      if (earlier.dataset->fingerprint() == part.dataset->fingerprint()) {
        throw UsageError("--data: {} and {} hold the same windows; give it once, with a weight",
                         earlier.dataset->folder().string(), folder.string());
      }
      require_same_template(*earlier.dataset, *part.dataset);
      if (earlier.name == part.name) part.name += fmt::format("-{}", parts_.size() + 1);
    }
    total += weight;
    parts_.push_back(std::move(part));
  }
  for (Part& part : parts_) {
    part.share /= total;
    part.slots = std::max<int64_t>(std::llround(part.share * kAllSlots), 1);
  }
}

const Dataset& Mixture::main() const {
  return *std::ranges::max_element(parts_, {}, [](const Part& part) {
            return part.dataset->context();
          })->dataset;
}

std::optional<std::string> Mixture::chat_template() const {
  std::optional<std::string> found;
  std::optional<ChatTemplate> jinja;
  std::optional<double> lead;  // the share of the parts that think, less that of those that do not
  for (const Part& part : parts_) {
    const std::optional<ChatTemplate> chat = template_of_dataset(*part.dataset);
    if (!chat) continue;
    if (!found) found = part.dataset->chat_template();
    if (!jinja && chat->is_jinja()) jinja = chat;
    if (const std::optional<bool> thinks = chat->thinks())
      lead = lead.value_or(0) + (*thinks ? part.share : -part.share);
  }
  if (!jinja) return found;
  if (lead) jinja->set_thinks(*lead >= 0);
  return jinja->serialize();  // it can render all that the frames which agree with it can, and perhaps more
}

std::string Mixture::fingerprint() const {
  if (parts_.size() == 1) return main().fingerprint();
  Sha256 hash;
  for (const Part& part : parts_) hash.add(fmt::format("{}:{} ", part.dataset->fingerprint(), part.slots));
  return hash.finish_hex().substr(0, 16);
}

std::string Mixture::describe() const {
  if (parts_.size() == 1) return main().folder().string();
  std::vector<std::string> words;
  for (const Part& part : parts_)
    words.push_back(fmt::format("{} ({:.4g}%)", part.dataset->folder().string(), 100 * part.share));
  return fmt::format("{}", fmt::join(words, ", "));
}

Mixture::Draw Mixture::draw(uint64_t seed, int64_t place, std::span<const int64_t> counts) const {
  uint64_t slots_left = 0;
  for (const Part& part : parts_) slots_left += part.slots;
  // Each part takes its share of the positions that earlier parts left, spaced as in Bresenham's algorithm.
  for (size_t part = 0;; slots_left -= parts_[part++].slots) {
    const auto taken_before = [&](int64_t end) {
      return static_cast<int64_t>(Wide{parts_[part].slots} * end / slots_left);
    };
    const int64_t taken = taken_before(place);
    if (taken_before(place + 1) > taken) {
      const uint64_t own_seed = part == 0 ? seed : Random(seed).fork("mixture").bits(part);
      return {part, example_at(own_seed, taken, counts[part])};
    }
    place -= taken;
  }
}

}  // namespace dew
