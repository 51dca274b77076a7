#include "data/table/views.h"

#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "objective/table/event_objective.h"
#include "support/catch.h"
#include "support/paths.h"

namespace dew::test {

TEST_CASE("views and their valid positions are sequifier's") {
  std::istringstream lines(read_file(source_path("tests/data/windows/views.jsonl")));
  int cases = 0;
  for (std::string line; std::getline(lines, line); ++cases) {
    INFO(line);
    const Json wanted = Json::parse(line);
    const Json& stride = wanted["view_stride"];
    const ViewLayout layout{wanted["window_length"], wanted["max_target_offset"], wanted["context"],
                            wanted["target_offset"], stride.is_null() ? 0 : stride.get<int64_t>()};
    const std::vector<int64_t> pads = wanted["left_pads"];
    std::vector<std::pair<int64_t, int64_t>> padded;
    for (int64_t window = 0; window < std::ssize(pads); ++window) {
      if (pads[window] > 0) padded.emplace_back(window, pads[window]);
    }
    const Views views(layout, std::ssize(pads), padded);

    const EventObjective objective(
        {.width = 8, .context = layout.context, .position = Position::none}, {.columns = {{.labels = {"a"}}}},
        {.target_offset = layout.target_offset, .inputs = {0}, .targets = {{.column = 0}}});
    const ParameterLayout parameters(objective.parameters(), 1);
    Builder builder(parameters, {});
    const LossTerm term = objective.build(builder).front();
    const Graph graph = builder.finish();
    Inputs inputs(graph);
    Events events(1, layout.window_length);
    std::ranges::fill(events.column(0), kFirstLabelId);

    Json found = Json::array();
    for (int64_t index = 0; index < views.count(); ++index) {
      const auto [window, start] = views[index];
      objective.fill_example(inputs, 0, std::array{objective.ask({events, start, pads[window]})});
      std::string seen;
      std::string scored;
      for (const int32_t id : inputs.get<int32_t>("ids.0")) seen += id == kPaddingId ? '0' : '1';
      for (const float weight : inputs.get<float>(term.weights_input())) scored += weight == 0 ? '0' : '1';
      found.push_back({window, start, seen, scored});
    }
    CHECK(found == wanted["views"]);
  }
  CHECK(cases == 40);
}

TEST_CASE("masking selects its exact share in spans and treats them in the set shares") {
  using Action = MaskPlan::Action;
  for (int64_t count = 0; count < 120; ++count) {
    for (const int64_t percent : {15, 29, 50, 100}) {
      const MaskPlan mask_plan =
          Masking{.rate = static_cast<double>(percent) / 100, .mean_span = 3}.draw(count, Random(count));
      CHECK(count - std::ranges::count(mask_plan.actions, Action::unselected) == count * percent / 100);
    }
  }
  const auto actions = Masking{.rate = 0.02, .mean_span = 4, .mask_share = 0.5, .random_share = 0.3}
                           .draw(500'000, Random(1))
                           .actions;
  double spans = 0;
  for (size_t at = 1; at < actions.size(); ++at)
    spans += actions[at] != Action::unselected && actions[at - 1] == Action::unselected ? 1 : 0;
  CHECK(10'000 / spans == Approx(4).epsilon(0.07));
  CHECK(std::ranges::count(actions, Action::mask) == Approx(5000).epsilon(0.05));
  CHECK(std::ranges::count(actions, Action::randomize) == Approx(3000).epsilon(0.05));
}

}  // namespace dew::test
