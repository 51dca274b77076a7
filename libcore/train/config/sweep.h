#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "io/json/json.h"

namespace dew {

/// A config's `sweep` section: every point of a grid, each with a number of seeded random draws. With the
/// method tpe, a search proposes as many trials from the same space.
class Sweep {
 public:
  /// Every fault is a UsageError that names `source` and the key.
  Sweep(const Json& section, const std::string& source);

  int64_t trials() const { return points_ * draws_; }

  /// The values of a trial, counted from 0, by their dotted keys. A key's draws depend on nothing but the
  /// seed, its name and the draw's number, so a sweep can gain draws or keys and keep those it had.
  Json values_of(int64_t trial) const;

  /// A coordinate for each key: the index of a choice, or a share in [0, 1) of a range on its own scale.
  using Point = std::vector<double>;
  Point point_of(int64_t trial) const;
  Json values_at(const Point& point) const;
  /// Of each key; 0 for a range.
  std::vector<int64_t> choice_counts() const;

  bool uses_tpe() const { return uses_tpe_; }
  bool stops_early() const { return stops_early_; }
  uint64_t seed() const { return seed_; }
  /// Throws unless each trial's values are known before any has run.
  void require_fixed_trials(const std::string& source) const;

 private:
  struct Axis {
    std::string key;
    std::shared_ptr<Json> choices;  // null for a range
    double least = 0;
    double most = 0;
    bool is_log = false;
    bool is_integer = false;
  };

  static void read_axes(const Json& object, const std::string& key, const std::string& source,
                        std::vector<Axis>& axes);
  static Json value_at(const Axis& axis, double coordinate);

  std::vector<Axis> grid_;
  std::vector<Axis> random_;
  int64_t points_ = 1;
  int64_t draws_ = 1;
  uint64_t seed_ = 0;
  bool uses_tpe_ = false;
  bool stops_early_ = false;
};

}  // namespace dew
