#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "backend/cpu/cpu_backend.h"
#include "base/random.h"
#include "data/text/text_windowing.h"
#include "support/byte_vocabulary.h"
#include "support/catch.h"
#include "support/scratch.h"
#include "train/config/config.h"
#include "train/run/run_checkpoints.h"

namespace dew::test {
namespace {

std::string make_dataset(const Scratch& scratch, const std::string& name) {
  const TextDatasetOptions options{
      .input = {.paths = {scratch.write("text", name + std::string(99, 'a')).string()}}, .context = 4};
  write_text_dataset(Tokenizer::parse(byte_vocabulary(), "bytes"), options, scratch / name);
  return scratch / name;
}

}  // namespace

TEST_CASE("losses of 3 1 2 and 2.5 with a restart keep the best and the last") {
  const Scratch scratch;
  const Mixture data({make_dataset(scratch, "data")});
  const TrainConfig config = read_train_config(Json::parse(R"({"model": {"layers": 1, "width": 8},
      "eval": {"plateau": 2}, "checkpoint": {"keep_last": 1, "keep_best": 1}})"),
                                               "test", data);
  const std::unique_ptr<Backend> backend = make_cpu_backend();
  const std::unique_ptr<Model> owned_model = config.make_model(data, *backend, DType::f32, {});
  Model& model = *owned_model;
  const RunFolder run(scratch / "run");

  RunState state{.step = 7};
  const auto launch = [&](std::initializer_list<double> losses) {
    RunCheckpoints checkpoints({run, config, data, model.weights(), Ranks::alone(), 1 << 30});
    state = checkpoints.restore(read_catalogue(run, [](const Checkpoint&) {})).value_or(state);
    for (const double loss : losses) {
      CHECK_FALSE(state.has_ended(config));
      state = {.step = state.step + 1, .plateau = state.plateau, .metrics = {{"val.loss", loss}}};
      state.plateau.count(config.eval.plateau, state.step, state.metrics);
      checkpoints.save_in_background(state);
    }
  };
  launch({3, 1, 2});
  state = {};
  launch({2.5});
  CHECK(run.steps() == std::vector<int64_t>{9, 11});
  CHECK(state.has_ended(config));
}

TEST_CASE("kept checkpoints are the union of the rules") {
  Catalogue catalogue;
  for (int64_t step = 1; step <= 9; ++step)
    catalogue[step].metrics = {{"val.loss", 9 - step}, {"a.accuracy", step % 3}};
  catalogue[10] = {};
  using Steps = std::vector<int64_t>;
  CHECK(Retention{.keep_last = 0}.unwanted(catalogue) == Steps{1, 2, 3, 4, 5, 6, 7, 8, 9});
  CHECK(Retention{.keep_last = 1, .keep_every = 3, .keep_best = 2}.unwanted(catalogue) ==
        Steps{1, 2, 4, 5, 7});
  CHECK(Retention{.keep_last = 2, .keep_best = 2, .best_metric = {"a.accuracy"}}.unwanted(catalogue) ==
        Steps{1, 3, 4, 6, 7, 8});
}

TEST_CASE("a gain within min_delta does not end a plateau") {
  const PlateauRule rule{.patience = 2, .min_delta = 0.25};
  Plateau plateau;
  int64_t step = 0;
  for (const auto& [loss, stale] : {std::pair{3.0, 0}, {2.875, 1}, {2.625, 0}, {2.375, 1}, {4.0, 2}}) {
    CHECK_FALSE(plateau.is_reached(rule));
    plateau.count(rule, ++step, {{"val.loss", loss}});
    plateau.count(rule, step, {{"val.loss", loss}});  // as after a restart
    CHECK(plateau.stale == stale);
  }
  CHECK(plateau.is_reached(rule));
}

TEST_CASE("a mixture keeps to its shares and takes every example once an epoch") {
  const Scratch scratch;
  const std::array folders = {make_dataset(scratch, "a"), make_dataset(scratch, "b"),
                              make_dataset(scratch, "c")};
  const Random random(GENERATE(range(0, 8)));
  std::vector<std::string> arguments;
  std::vector<int64_t> counts;
  for (size_t part = 0; part < folders.size(); ++part) {
    arguments.push_back(fmt::format("{}:{}", folders[part], 0.01 + random.uniform(part)));
    counts.push_back(1 + static_cast<int64_t>(random.below(40, 9 + part)));
  }
  const Mixture mixture(arguments);

  std::vector<double> drawn(counts.size());
  std::vector<std::set<int64_t>> epoch(counts.size());
  double worst_lag = 0;
  bool repeats = false;
  for (int64_t place = 0; place < 2000; ++place) {
    const auto [part, index] = mixture.draw(5, place, counts);
    repeats |= index >= counts[part] || !epoch[part].insert(index).second;
    if (std::ssize(epoch[part]) == counts[part]) epoch[part].clear();
    const double due = mixture.parts()[part].share * static_cast<double>(place + 1);
    worst_lag = std::max(worst_lag, std::abs(++drawn[part] - due));
  }
  CHECK_FALSE(repeats);
  CHECK(worst_lag < 2);
}

}  // namespace dew::test
