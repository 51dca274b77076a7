#include "train/search/tpe.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>
#include <utility>

#include "base/arithmetic.h"

namespace dew {
namespace {

using Coordinates = std::vector<double>;

// These suit searches of a few dozen trials. They were chosen by replaying measured learning curves.
constexpr size_t kUniformTrials = 4;
constexpr int64_t kResultsPerGood = 10;
constexpr double kKernelWidth = 0.3;
constexpr int64_t kMaxGood = 25;
constexpr uint64_t kCandidates = 16;
constexpr uint64_t kMaxCandidates = 256;  // while none is new
/// How often a kernel keeps its point's choice. Otherwise it takes any.
constexpr double kKeepsChoice = 0.7;

Coordinates uniform_point(std::span<const int64_t> counts, const Random& random) {
  Coordinates point;
  for (const int64_t count : counts)
    point.push_back(count > 0 ? static_cast<double>(random.below(count, point.size()))
                              : random.uniform(point.size()));
  return point;
}

/// A mixture of a kernel at each point, and of the uniform distribution as one more.
class Parzen {
 public:
  Parzen(std::span<const int64_t> counts, std::vector<Coordinates> points)
      : counts_(counts),
        points_(std::move(points)),
        // Scott's rule.
        width_(kKernelWidth *
               std::pow(static_cast<double>(points_.size()), -1 / static_cast<double>(counts.size() + 4))) {}

  Coordinates draw(const Random& random) const {
    Coordinates point = uniform_point(counts_, random.fork("uniform"));
    const size_t kernel = random.below(points_.size() + 1, 0);
    for (size_t key = 0; kernel < points_.size() && key < point.size(); ++key) {
      const double centre = points_[kernel][key];
      if (counts_[key] == 0) {
        // Reflected at both ends of the range.
        const double moved =
            std::abs(std::remainder(centre + width_ * random.fork("normal").normal(key), 2.0));
        point[key] = std::min(moved, std::nextafter(1.0, 0.0));
      } else if (random.fork("keeps").uniform(key) < kKeepsChoice) {
        point[key] = centre;
      }
    }
    return point;
  }

  /// As a multiple of the uniform density.
  double density(const Coordinates& point) const {
    double sum = 1;
    for (const Coordinates& centre : points_) {
      double product = 1;
      for (size_t key = 0; key < point.size(); ++key) product *= kernel_at(key, centre[key], point[key]);
      sum += product;
    }
    return sum / static_cast<double>(points_.size() + 1);
  }

 private:
  double kernel_at(size_t key, double centre, double value) const {
    if (counts_[key] > 0)
      return 1 - kKeepsChoice + (value == centre ? kKeepsChoice * static_cast<double>(counts_[key]) : 0);
    double sum = 0;
    for (const double image : {centre, -centre, 2 - centre})
      sum += std::exp(-std::pow((value - image) / width_, 2) / 2);
    return sum / (width_ * std::sqrt(2 * std::numbers::pi));
  }

  std::span<const int64_t> counts_;
  std::vector<Coordinates> points_;
  double width_;
};

}  // namespace

std::vector<double> propose_by_tpe(std::span<const int64_t> choice_counts,
                                   std::span<const std::vector<double>> ranked,
                                   std::span<const std::vector<double>> running, const Random& random) {
  std::vector<Coordinates> tried(ranked.begin(), ranked.end());
  tried.insert(tried.end(), running.begin(), running.end());
  const bool has_enough = ranked.size() >= kUniformTrials;
  const auto border =
      tried.begin() + (has_enough ? std::min(divide_up(std::ssize(ranked), kResultsPerGood), kMaxGood) : 0);
  const Parzen good(choice_counts, {tried.begin(), border});
  const Parzen bad(choice_counts, {border, tried.end()});
  Coordinates best;
  double best_ratio = -1;
  for (uint64_t candidate = 0; candidate < (best_ratio > 0 ? kCandidates : kMaxCandidates); ++candidate) {
    const Coordinates point = good.draw(random.fork(candidate));
    // Where every key is a choice, a point may come up again, and would give the same result.
    const bool is_new = std::ranges::count(tried, point) == 0;
    if (is_new && !has_enough) return point;
    const double ratio = is_new ? good.density(point) / bad.density(point) : 0;
    if (ratio > best_ratio) std::tie(best, best_ratio) = std::tie(point, ratio);
  }
  return best;
}

}  // namespace dew
