#include "train/config/sweep.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/random.h"
#include "io/json/settings.h"

namespace dew {
namespace {

constexpr int64_t kMaxTrials = 1'000'000;
constexpr int64_t kDefaultDraws = 8;
constexpr Settings::Interval kAnyNumber{-1e15, 1e15};

/// Four significant digits read well in a table, and hide how libraries differ in the last bit of exp(). A
/// range that is narrow for its size needs more.
double round_for_display(double value, double least, double most) {
  int decimals = 3;
  for (double span = 10 * (most - least); decimals < 12 && span < std::max(-least, most); span *= 10)
    ++decimals;
  return std::strtod(fmt::format("{:.{}e}", value, decimals).c_str(), nullptr);
}

}  // namespace

Sweep::Sweep(const Json& section, const std::string& source) {
  const Json config = {{"sweep", section}};
  Settings all(config, source);
  all.section("sweep", [&](Settings& settings) {
    for (const auto& [name, axes] : {std::pair{"grid", &grid_}, std::pair{"random", &random_}}) {
      const Json* given = settings.raw(name);
      if (given == nullptr) continue;
      if (!given->is_object())
        settings.refuse(name, R"(must be an object, such as {"optimizer.lr": [0.01, 0.02]})");
      read_axes(*given, fmt::format("sweep.{}", name), source, *axes);
    }
    if (random_.empty() && settings.has("draws"))
      settings.refuse("draws", "needs sweep.random; add it, or drop this");
    draws_ = settings.integer("draws", random_.empty() ? 1 : kDefaultDraws, 1, kMaxTrials);
    seed_ = settings.integer("seed", 0, 0, int64_t{1} << 53);
    uses_tpe_ = settings.word("method", "random", {"random", "tpe"}) == "tpe";
    stops_early_ = settings.boolean("stop_early", uses_tpe_);
  });
  all.finish();
  if (grid_.empty() && random_.empty()) all.refuse("sweep", "varies nothing; give it a grid or random");
  for (const Axis& axis : grid_) {
    const std::string key = "sweep.grid." + axis.key;
    if (!axis.choices) all.refuse(key, "must be a list of values; a range belongs in sweep.random");
    if (std::ranges::count(random_, axis.key, &Axis::key) > 0)
      all.refuse(key, "is in sweep.random too; keep one");
    points_ *= std::ssize(*axis.choices);
    if (trials() > kMaxTrials) all.refuse("sweep", fmt::format("comes to more than {} trials", kMaxTrials));
  }
}

/// A key may be dotted or nested, which is how --set gives it. The later of the two wins.
void Sweep::read_axes(const Json& object, const std::string& key, const std::string& source,
                      std::vector<Axis>& axes) {
  for (const auto& entry : object.items()) {
    const std::string path = key + "." + entry.key();
    const Json& value = entry.value();
    if (value.is_object() && !value.contains("min") && !value.contains("max")) {
      read_axes(value, path, source, axes);
      continue;
    }
    Axis axis{.key = path.substr(path.find('.', path.find('.') + 1) + 1)};
    if (value.is_object()) {
      Settings range(value, source, path);
      for (const char* end : {"min", "max"}) {
        if (!range.has(end)) range.refuse(end, "is missing");
      }
      axis.is_log = range.word("scale", "linear", {"linear", "log"}) == "log";
      axis.least =
          range.number("min", 0, axis.is_log ? Settings::Interval{0, kAnyNumber.most, true} : kAnyNumber);
      axis.most = range.number("max", 0, {axis.least, kAnyNumber.most});
      axis.is_integer = value["min"].is_number_integer() && value["max"].is_number_integer();
      range.finish();
    } else if (value.is_array() && !value.empty()) {
      axis.choices = std::make_shared<Json>(value);
    } else if (!value.is_null()) {
      throw UsageError(R"({}: {} must be a list of values, or a range such as {{"min": 0.1, "max": 0.5}})",
                       source, path);
    }
    std::erase_if(axes, [&](const Axis& earlier) { return earlier.key == axis.key; });
    if (!value.is_null()) axes.push_back(axis);
  }
}

Json Sweep::value_at(const Axis& axis, double coordinate) {
  if (axis.choices) return axis.choices->at(static_cast<size_t>(coordinate));
  const double end = axis.is_integer ? axis.most + 1 : axis.most;
  const double value = axis.is_log ? axis.least * std::pow(end / axis.least, coordinate)
                                   : std::lerp(axis.least, end, coordinate);
  if (axis.is_integer) return std::llround(std::min(std::floor(value), axis.most));
  return std::clamp(round_for_display(value, axis.least, axis.most), axis.least, axis.most);
}

Json Sweep::values_of(int64_t trial) const {
  return values_at(point_of(trial));
}

Sweep::Point Sweep::point_of(int64_t trial) const {
  Point point;
  int64_t stride = points_;
  for (const Axis& axis : grid_) {
    stride /= std::ssize(*axis.choices);
    point.push_back(static_cast<double>(trial / stride % std::ssize(*axis.choices)));
  }
  const int64_t number = trial / points_;
  for (const Axis& axis : random_) {
    const Random random = Random(seed_).fork("sweep").fork(axis.key);
    point.push_back(axis.choices ? static_cast<double>(random.below(axis.choices->size(), number))
                                 : random.uniform(number));
  }
  return point;
}

Json Sweep::values_at(const Point& point) const {
  Json values = Json::object();
  size_t index = 0;
  for (const std::vector<Axis>* axes : {&grid_, &random_}) {
    for (const Axis& axis : *axes) values[axis.key] = value_at(axis, point.at(index++));
  }
  return values;
}

std::vector<int64_t> Sweep::choice_counts() const {
  std::vector<int64_t> counts;
  for (const std::vector<Axis>* axes : {&grid_, &random_}) {
    for (const Axis& axis : *axes) counts.push_back(axis.choices ? std::ssize(*axis.choices) : 0);
  }
  return counts;
}

void Sweep::require_fixed_trials(const std::string& source) const {
  if (uses_tpe_)
    throw UsageError("{}: sweep.method is tpe, whose trials depend on earlier results; run it with --search",
                     source);
}

}  // namespace dew
