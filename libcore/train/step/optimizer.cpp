#include "train/step/optimizer.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "io/json/settings.h"

namespace dew {
namespace {

/// Where the parameters of `role` start in the layout, or those of the next role if it has none.
int64_t start_of(const ParameterLayout& layout, Role role) {
  const auto first = std::ranges::find_if(
      layout.all(), [&](const Parameter& one) { return one.trainable && one.role >= role; });
  return first == layout.all().end() ? layout.trainable_size() : first->offset;
}

struct States {
  OptimizerState momentum, first_moment, second_moment;
};

States states_of(const OptimizerConfig& config, const ParameterLayout& layout) {
  const int64_t border = config.muon ? start_of(layout, Role::head) : 0;
  return {.momentum = {"optimizer.momentum", {0, border}},
          .first_moment = {"optimizer.first_moment", {border, layout.trainable_size()}},
          .second_moment = {"optimizer.second_moment", {border, layout.trainable_size()}}};
}

Tensor gradients_in(Builder& graph, Range range) {
  return graph.pooled("gradients",
                      {pools::kGradients, graph.layout().trainable_size(), range.begin, {1, range.size()}});
}

Range range_of(const Parameter& parameter) {
  return {parameter.offset, parameter.offset + parameter.padded.size()};
}

auto sparse_embeddings(const ParameterLayout& layout) {
  return std::views::filter(
      layout.all(), [](const Parameter& one) { return one.trainable && one.role == Role::sparse_embedding; });
}

Tensor listed_gradients(Builder& graph, const Parameter& table, const TouchedRows::List& list) {
  const std::string name = "d_" + table.name;
  const Tensor all =
      graph.pooled(name, {pools::kGradients, graph.layout().trainable_size(), table.offset, table.padded});
  const Tensor rows = graph.value(name, list.rows, table.padded.cols, DType::f32);
  graph.emit(op::Gather{.table = all, .ids = list.rows, .out = rows});
  const Tensor masked = graph.value_like(name + ".masked", rows);
  graph.emit(op::Pool{.x = rows, .weights = list.mask, .out = masked});
  return masked;
}

class UpdateBuilder {
 public:
  UpdateBuilder(Builder& graph, const OptimizerConfig& config, const Shards& shards,
                const UpdateOperands& operands)
      : graph_(graph),
        layout_(graph.layout()),
        config_(config),
        shards_(shards),
        operands_(operands),
        states_(states_of(config, layout_)) {}

  void clip() {
    graph_.emit(op::Clip{.squares = operands_.squares,
                         .loss = operands_.loss,
                         .check = operands_.check,
                         .max_norm = static_cast<float>(config_.clip)});
  }

  void adamw(const std::string& name, Range all, double rate, double weight_decay) {
    for (const Range own : shards_.own_in(all))
      graph_.emit(adamw_on({name, own.begin, {1, own.size()}}, rate, weight_decay));
  }

  void sparse_adamw(const Parameter& table) {
    const int64_t width = table.padded.cols;
    const auto listed = operands_.touched.find(table.name);
    const TouchedRows::List list = listed == operands_.touched.end() ? TouchedRows::List() : listed->second;
    for (const Range own : shards_.own_in(range_of(table))) {
      const Block block{table.name, own.begin, {own.size() / width, width}};
      graph_.emit(
          op::SparseAdamW{adamw_on(block, config_.embedding_lr, config_.weight_decay), list.rows, list.mask});
    }
  }

  /// Adjacent matrices of one shape are batched, up to the chunk size.
  void muon() {
    std::vector<Parameter> all;
    std::ranges::copy_if(layout_.all(), std::back_inserter(all), [&](const Parameter& one) {
      return states_.momentum.covers(one) && shards_.own_size({one.offset, one.offset + 1}) > 0;
    });
    for (size_t index = 0; index < all.size();) {
      const Parameter& first = all[index];
      const int64_t size = first.shape.size();
      int64_t batch = 1;
      for (++index; index < all.size(); ++index, ++batch) {
        const bool stacks = all[index].shape == first.shape && muon_rows(all[index]) == muon_rows(first) &&
                            all[index].offset == first.offset + batch * size;
        if (!stacks || (batch + 1) * size * size_of(graph_.options().compute) > graph_.options().chunk_bytes)
          break;
      }
      muon_stack(first, batch);
    }
  }

 private:
  struct Block {
    std::string name;
    int64_t offset = 0;
    Shape shape;
  };

  op::AdamW adamw_on(const Block& block, double rate, double weight_decay) {
    return {.weights = weights(block),
            .gradients = gradients(block),
            .first_moment = state(states_.first_moment, block),
            .second_moment = state(states_.second_moment, block),
            .rounded = rounded(block),
            .scalars = operands_.scalars,
            .check = operands_.check,
            .rate = static_cast<float>(rate),
            .beta1 = static_cast<float>(config_.beta1),
            .beta2 = static_cast<float>(config_.beta2),
            .weight_decay = static_cast<float>(weight_decay)};
  }

  /// Of each block of a matrix that is orthogonalized alone.
  int64_t muon_rows(const Parameter& matrix) const {
    return config_.per_head && matrix.head_rows > 0 ? matrix.head_rows : matrix.shape.rows;
  }

  void muon_stack(const Parameter& first, int64_t batch) {
    const Block block{first.name, first.offset, {batch * first.shape.rows, first.shape.cols}};
    const Tensor direction =
        graph_.fixed_value(first.name + ".direction", graph_.options().compute, block.shape);
    graph_.emit(op::MuonMomentum{.gradients = gradients(block),
                                 .momentum = state(states_.momentum, block),
                                 .check = operands_.check,
                                 .direction = direction,
                                 .beta = static_cast<float>(config_.momentum)});
    // A tall matrix's orthogonal update has smaller entries; the scale gives them the size of a square one's.
    const int64_t rows = muon_rows(first);
    const float aspect = static_cast<float>(rows) / static_cast<float>(first.shape.cols);
    graph_.emit(op::MuonApply{.weights = weights(block),
                              .rounded = rounded(block),
                              .direction = orthogonalize(graph_, first.name, direction,
                                                         block.shape.rows / rows, config_.coefficients),
                              .scalars = operands_.scalars,
                              .check = operands_.check,
                              .rate = static_cast<float>(config_.lr),
                              .shape_scale = std::sqrt(std::max(1.0F, aspect)),
                              .weight_decay = static_cast<float>(config_.weight_decay)});
  }

  Tensor weights(const Block& block) {
    return graph_.pooled(block.name, {pools::kWeights, layout_.size(), block.offset, block.shape});
  }
  Tensor rounded(const Block& block) {
    if (!graph_.options().keeps_rounded_weights()) return {};
    return graph_.pooled(block.name,
                         {pools::kRoundedWeights, layout_.size(), block.offset, block.shape, DType::bf16});
  }
  Tensor gradients(const Block& block) {
    return graph_.pooled("d_" + block.name,
                         {pools::kGradients, layout_.trainable_size(), block.offset, block.shape});
  }
  Tensor state(const OptimizerState& buffer, const Block& block) {
    return graph_.pooled(buffer.pool, {buffer.pool, buffer.pool_size(shards_),
                                       buffer.place_of(block.offset, shards_), block.shape});
  }

  Builder& graph_;
  const ParameterLayout& layout_;
  const OptimizerConfig& config_;
  const Shards& shards_;
  const UpdateOperands& operands_;
  States states_;
};

}  // namespace

op::StepScalars OptimizerConfig::scalars(int64_t step, double rate_scale) const {
  const auto correction = [&](double beta) { return static_cast<float>(1 / (1 - std::pow(beta, step))); };
  return {static_cast<float>(rate_scale), correction(beta1), correction(beta2)};
}

OptimizerConfig read_optimizer_config(Settings& settings, const ModelConfig& model) {
  OptimizerConfig config;
  config.muon = settings.word("kind", model.lora ? "adamw" : "muon", {"muon", "adamw"}) == "muon";
  config.lr = settings.number("lr", config.muon ? config.lr : 0.001, Settings::kFromZero);
  config.adamw_lr =
      settings.number("adamw_lr", config.muon ? config.adamw_lr : config.lr, Settings::kFromZero);
  const double default_lr =
      std::min(config.adamw_lr * (model.has_unit_embeddings() ? 10 : 1), Settings::kFromZero.most);
  config.embedding_lr = settings.number("embedding_lr", default_lr, Settings::kFromZero);
  if (settings.has("vector_lr")) config.vector_lr = settings.number("vector_lr", 0, Settings::kFromZero);
  config.momentum = settings.number("momentum", config.momentum, Settings::kBelowOne);
  config.coefficients = settings.choice<MuonCoefficients>(
      "coefficients", "polar_express",
      {{"polar_express", MuonCoefficients::polar_express}, {"original", MuonCoefficients::original}});
  config.per_head = settings.boolean("per_head", config.per_head);
  const std::vector<double> betas = settings.numbers(
      "betas", config.muon ? std::vector{config.beta1, config.beta2} : std::vector{0.9, 0.95},
      Settings::kBelowOne);
  config.beta1 = betas[0];
  config.beta2 = betas[1];
  config.weight_decay = settings.number("weight_decay", config.weight_decay, Settings::kFromZero);
  config.clip = settings.number("clip", config.clip, Settings::kFromZero);
  return config;
}

double round_rate(double rate) {
  return std::stod(fmt::format("{:.1e}", rate));
}

std::vector<OptimizerState> optimizer_state(const OptimizerConfig& config, const ParameterLayout& layout) {
  const States states = states_of(config, layout);
  std::vector<OptimizerState> used = {states.momentum, states.first_moment, states.second_moment};
  std::erase_if(used, [](const OptimizerState& state) { return state.range.empty(); });
  return used;
}

Shards shards_for(const OptimizerConfig& config, const ParameterLayout& layout, World world) {
  return {layout, states_of(config, layout).momentum.range.end, world};
}

void build_gradient_squares(Builder& graph, const Shards& shards, const Tensor& squares,
                            const RowLists& touched) {
  const auto add = [&](const Tensor& x) {
    graph.emit(op::Reduce{.x = x, .total = squares, .squares = true});
  };
  const auto add_range = [&](Range range) {
    for (const Range own : shards.own_in(range)) add(gradients_in(graph, own));
  };
  graph.emit(op::Fill{.out = squares});
  add_range({0, start_of(graph.layout(), Role::sparse_embedding)});
  for (const Parameter& table : sparse_embeddings(graph.layout())) {
    const auto list = touched.find(table.name);
    list == touched.end() ? add_range(range_of(table)) : add(listed_gradients(graph, table, list->second));
  }
}

void build_update(Builder& graph, const OptimizerConfig& config, const Shards& shards,
                  const UpdateOperands& operands) {
  const int64_t head = start_of(graph.layout(), Role::head);
  const int64_t embeddings = start_of(graph.layout(), Role::embedding);
  const int64_t vectors = start_of(graph.layout(), Role::vector);
  const int64_t end = graph.layout().trainable_size();
  UpdateBuilder update(graph, config, shards, operands);
  update.clip();
  if (config.muon) {
    update.muon();
  } else {
    update.adamw("matrices", {0, head}, config.lr, config.weight_decay);
  }
  update.adamw("head", {head, embeddings}, config.adamw_lr, config.weight_decay);
  update.adamw("embeddings", {embeddings, vectors}, config.embedding_lr, config.weight_decay);
  update.adamw("vectors", {vectors, start_of(graph.layout(), Role::sparse_embedding)},
               config.vector_lr.value_or(config.adamw_lr), 0);
  for (const Parameter& table : sparse_embeddings(graph.layout())) update.sparse_adamw(table);
  for (const Range others : shards.others_in({0, end}))
    graph.emit(op::Fill{.out = gradients_in(graph, others)});
}

}  // namespace dew
