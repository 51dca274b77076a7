#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/function_ref.h"
#include "base/random.h"
#include "data/table/table_windowing.h"
#include "objective/table/packed_views.h"
#include "objective/table/training_sample.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace dew::test {
namespace {

/// A training split with one column, whose value is given the sequence and the position in it.
class OneColumn {
 public:
  using Value = FunctionRef<double(int64_t, int64_t)>;

  OneColumn(const std::vector<int64_t>& lengths, Value value, bool is_real = true, int64_t max_offset = 1) {
    std::string table = "sequenceId,itemPosition,x\n";
    for (int64_t id = 0; id < std::ssize(lengths); ++id) {
      for (int64_t at = 0; at < lengths[id]; ++at) table += fmt::format("{},{},{}\n", id, at, value(id, at));
    }
    TableDatasetOptions options{.context = kContext, .max_target_offset = max_offset, .ratios = Ratios("1")};
    options.input.paths = {scratch_.write("in.csv", table).string()};
    (is_real ? options.columns.real : options.columns.categorical) = {"x"};
    write_table_dataset(options, scratch_ / "data");
    dataset_.emplace(scratch_ / "data");
  }

  static constexpr int64_t kContext = 8;

  const TableSplit& split() const { return dataset_.value().split("train"); }
  TrainingSample sample() const { return {dataset_.value().schema(), &split()}; }

 private:
  Scratch scratch_;
  std::optional<TableDataset> dataset_;
};

}  // namespace

TEST_CASE("every view that has an input is packed exactly once and each example fits") {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    std::vector<int64_t> lengths(60);
    for (uint64_t id = 0; int64_t & length : lengths)
      length = static_cast<int64_t>(1 + Random(seed).below(6 + 4 * seed, id++));
    const int64_t max_offset = 1 + static_cast<int64_t>(seed % 2);
    const OneColumn table(
        lengths, [](int64_t, int64_t at) { return static_cast<double>(at); }, true, max_offset);
    const TableSplit& split = table.split();
    Events events(1, split.window_length());
    for (const auto& [context, stride] : {std::pair(8, 0), {5, 0}, {5, 1}, {3, 2}}) {
      INFO("seed " << seed << ", context " << context << ", stride " << stride);
      const ViewLayout layout{split.window_length(), max_offset, context, 1, stride};
      const auto inputs_of = [&](Views::Place place) {
        return layout.context -
               std::clamp<int64_t>(split.read(place.window, events) - place.start, 0, layout.context);
      };
      const Views views(layout, split.windows(), split.padded_windows());
      std::multiset<std::pair<int64_t, int64_t>> wanted;
      for (int64_t index = 0; index < views.count(); ++index) {
        if (inputs_of(views[index]) > 0) wanted.emplace(views[index].window, views[index].start);
      }
      CHECK(PackedViews(split, layout, /*packs=*/false).count() == views.count());

      const PackedViews packed(split, layout, /*packs=*/true);
      std::multiset<std::pair<int64_t, int64_t>> found;
      std::vector<int64_t> sizes(packed.count());
      for (int64_t example = 0; example < packed.count(); ++example) {
        for (const Views::Place place : packed[example]) {
          found.emplace(place.window, place.start);
          sizes[example] += inputs_of(place);
        }
      }
      CHECK(found == wanted);
      std::ranges::sort(sizes);
      CHECK(sizes.back() <= context);
      CHECK(sizes.at(0) + sizes.at(1) > context);  // no two examples could have been one
    }
  }
}

TEST_CASE("one negative value among more events than are sampled leaves a column unbounded") {
  const OneColumn table(std::vector<int64_t>(8, 40'000),
                        [](int64_t id, int64_t at) { return id == 1 && at == 5000 ? -1 : std::exp(at % 9); });
  CHECK(!table.sample().lowest(0));
  CHECK(!table.sample().log_scale(0));
}

TEST_CASE("a training sample finds a column's bound and a log scale only where that helps") {
  const Random random(GENERATE(1, 2, 3));
  const auto sample_of = [&](FunctionRef<double(double)> value) {
    const OneColumn table(std::vector<int64_t>(40, 50),
                          [&](int64_t id, int64_t at) { return value(random.fork(id).normal(at)); });
    TrainingSample sample = table.sample();
    return RealScale{sample.log_scale(0), sample.lowest(0)};
  };

  const RealScale either_sign = sample_of([](double z) { return std::exp(z) - 1; });
  CHECK((!either_sign.log && !either_sign.lowest));

  const RealScale narrow = sample_of([](double z) { return 100 + z; });
  CHECK(!narrow.log);
  CHECK((narrow.lowest > 0 && narrow.lowest < 1));

  CHECK(sample_of([](double z) { return z < -0.5 ? 0 : 0.7 + std::exp(z); }).lowest == 0);
  CHECK(!sample_of([](double /*z*/) { return 2.5; }).log);

  // Far above the knee, asinh(x / knee) is log(x) - log(knee / 2).
  const LogScale log = sample_of([](double z) { return std::exp(3 + 1.5 * z); }).log.value();
  CHECK(log.mean + std::log(log.knee / 2) == Approx(3).margin(0.15));
  CHECK(log.deviation == Approx(1.5).margin(0.1));
}

TEST_CASE("a training sample measures repeats within sequences and finds a season") {
  const int64_t period = GENERATE(5, 7, 12);
  const std::vector<int64_t> lengths(10, 120);
  const OneColumn labels(
      lengths, [&](int64_t, int64_t at) { return static_cast<double>(at % period); }, /*is_real=*/false);
  CHECK(labels.sample().repeat_share(0) == Approx(1 - static_cast<double>(period) / 120));

  // The drift makes a multiple of the period worse.
  const OneColumn series(lengths, [&](int64_t id, int64_t at) {
    return Random(id).normal(at % period) + 0.02 * static_cast<double>(at) + 0.05 * Random(~id).normal(at);
  });
  CHECK(series.sample().season(std::vector<size_t>{0}, /*context=*/40, /*horizon=*/6) == period);
}

}  // namespace dew::test
