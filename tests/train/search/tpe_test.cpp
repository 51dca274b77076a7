#include "train/search/tpe.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "support/catch.h"

namespace dew::test {
namespace {

using Point = std::vector<double>;

/// Best first. Unless it `learns`, every point is drawn uniformly.
std::vector<Point> searched(const std::vector<int64_t>& counts, double (*cost)(const Point&), int trials,
                            uint64_t seed, bool learns) {
  std::vector<Point> ranked;
  for (int trial = 0; trial < trials; ++trial) {
    ranked.push_back(
        propose_by_tpe(counts, std::span(ranked).first(learns ? trial : 0), {}, Random(seed).fork(trial)));
    std::ranges::stable_sort(ranked, {}, cost);
  }
  return ranked;
}

double bowl(const Point& point) {
  return std::hypot(point[0] - 0.9, point[1] - 0.3, point[2] - 0.55) + (point[3] == 1 ? 0 : 0.1);
}

}  // namespace

TEST_CASE("TPE finds a lower point than twice as many uniform draws do, and stays in the space") {
  const std::vector<int64_t> counts = {0, 0, 0, 3};
  double learnt = 0;
  double uniform = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const std::vector<Point> points = searched(counts, bowl, 30, seed, /*learns=*/true);
    learnt += bowl(points.front());
    uniform += bowl(searched(counts, bowl, 60, seed, /*learns=*/false).front());
    CHECK(std::ranges::all_of(points, [](const Point& point) {
      const auto [least, most] = std::minmax({point[0], point[1], point[2]});
      return least >= 0 && most < 1 && (point[3] == 0 || point[3] == 1 || point[3] == 2);
    }));
  }
  CHECK(learnt < uniform);
}

TEST_CASE("TPE does not repeat a point of a grid that has others left") {
  const std::vector<Point> points = searched(
      {4, 4}, [](const Point& point) { return point[0] + point[1]; }, 12, GENERATE(range(0, 5)), true);
  CHECK(std::set(points.begin(), points.end()).size() == points.size());
}

}  // namespace dew::test
