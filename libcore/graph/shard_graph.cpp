#include "graph/shard_graph.h"

#include <algorithm>
#include <array>
#include <compare>
#include <cstring>
#include <utility>

namespace dew {
namespace {

/// The buffers that hold something of a parameter. No shard is kept rounded: its owner rounds it to send it.
enum class Form : int32_t { master, rounded, average, gradient, packed_values, packed_scales };

const std::string& pool_of(Form form) {
  static const std::array kPools = {pools::kWeights,   pools::kRoundedWeights, pools::kAverage,
                                    pools::kGradients, pools::kPackedWeights,  pools::kPackedWeights};
  return kPools.at(static_cast<size_t>(form));
}

struct Operand {
  int32_t parameter = 0;
  Form form = Form::master;

  auto operator<=>(const Operand&) const = default;
};

/// The stages through which a rank keeps one whole copy of an operand.
struct Residence {
  Operand operand;
  int32_t first_stage = 0;
  int32_t last_stage = 0;
};

/// The type and shape of the first `rows` rows.
Tensor first_rows(const Parameter& parameter, Form form, int64_t rows) {
  if (!parameter.is_packed())
    return {.dtype = form == Form::rounded ? DType::bf16 : DType::f32,
            .rows = rows,
            .cols = parameter.padded.cols};
  const op::Panels panels = op::Panels::of({rows, parameter.padded.cols}, parameter.panels.values.dtype);
  return form == Form::packed_values ? panels.values : panels.scales;
}

/// About a block: a matrix of each shape, and a tenth more for its vectors and adapters. Smaller stages would
/// make the ranks wait for each other more often.
int64_t stage_elements(const ParameterLayout& layout) {
  std::set<std::pair<int64_t, int64_t>> shapes;
  int64_t elements = 0;
  for (const Parameter& one : layout.all()) {
    const bool is_own_matrix = one.role == Role::matrix && one.frozen_set.empty();
    if (is_own_matrix && shapes.emplace(one.shape.rows, one.shape.cols).second) elements += one.shape.size();
  }
  return elements + elements / 10;
}

class GraphSharder {
 public:
  GraphSharder(Graph& graph, const ParameterLayout& whole, const Sharding& sharding)
      : graph_(graph), whole_(whole), sharding_(sharding), ops_(std::exchange(graph.ops, {})) {}

  std::vector<Residence> cut_into_stages() {
    // A copy that is needed again two stages later would be under way in between, so keeping it is free.
    constexpr int32_t kLongestGap = 2;
    const int64_t most_elements = stage_elements(whole_);
    std::vector<Residence> residences;
    std::map<Operand, size_t> latest;
    std::set<Operand> changed;  // as by LoRA's trained rows, which another gather would lose
    std::set<int32_t> in_stage;
    int32_t stage = 0;
    for (const Op& op : ops_) {
      const std::vector<Operand> operands = operands_of(op);
      std::set<int32_t> with_op = in_stage;
      for (const Operand& one : operands) with_op.insert(one.parameter);
      if (!in_stage.empty() && with_op != in_stage && elements_of(with_op) > most_elements) {
        ++stage;
        in_stage.clear();
      }
      stage_of_op_.push_back(stage);
      for (const Operand& one : operands) {
        in_stage.insert(one.parameter);
        if (!latest.contains(one) ||
            (!changed.contains(one) && stage - residences[latest[one]].last_stage > kLongestGap)) {
          latest[one] = residences.size();
          residences.push_back({one, stage});
        }
        residences[latest[one]].last_stage = stage;
      }
      for_each_operand(op, [&](const Tensor& tensor, op::Access access) {
        const std::optional<Operand> one = operand_of(tensor);
        if (one && one->form != Form::gradient && access != op::Access::read) changed.insert(*one);
      });
    }
    return residences;
  }

  void rewrite(const std::vector<Residence>& residences) {
    if (residences.empty()) return void(graph_.ops = ops_);
    std::vector<Tensor> copies;
    for (const Residence& one : residences) copies.push_back(add_copy(one.operand));
    const int32_t stages = std::ranges::max(residences, {}, &Residence::last_stage).last_stage + 1;
    size_t next_op = 0;
    graph_.transfers.emplace_back();  // a replay that stopped halfway may have left a gather under way
    for (int32_t stage = -1; stage <= stages + 1; ++stage) {
      TransferPoint point;
      std::vector<size_t> reduced;
      for (size_t index = 0; index < residences.size(); ++index) {
        const auto& [operand, first_stage, last_stage] = residences[index];
        const Tensor& copy = copies[index];
        if (first_stage == stage) current_[operand] = copy.value;
        if (operand.form != Form::gradient) {
          if (first_stage == stage + 1) add_parts(point.gathers, operand, copy);
        } else if (last_stage == stage - 1) {
          add_parts(point.reduces, operand, copy);
        } else if (last_stage == stage - 2) {
          reduced.push_back(index);
        }
      }
      add_point(std::move(point));
      for (const size_t index : reduced) accumulate_own_gradient(residences[index].operand, copies[index]);
      for (; next_op < ops_.size() && stage_of_op_[next_op] == stage; ++next_op)
        emit_on_copies(ops_[next_op]);
    }
  }

 private:
  const Parameter& parameter_of(Operand operand) const { return whole_.all().at(operand.parameter); }

  std::optional<Operand> operand_of(const Tensor& tensor) const {
    const Value& value = graph_.values[graph_.owner_of(tensor)];
    if (value.parameter < 0) return std::nullopt;
    for (const Form form : {Form::master, Form::rounded, Form::average, Form::gradient}) {
      if (value.pool == pool_of(form)) return Operand{value.parameter, form};
    }
    const bool is_first = value.offset == whole_.all()[value.parameter].offset;
    return Operand{value.parameter, is_first ? Form::packed_values : Form::packed_scales};
  }

  std::vector<Operand> operands_of(const Op& op) const {
    std::vector<Operand> operands;
    for_each_operand(op, [&](const Tensor& tensor, op::Access /*access*/) {
      if (const std::optional<Operand> operand = operand_of(tensor)) operands.push_back(*operand);
    });
    return operands;
  }

  int64_t elements_of(const std::set<int32_t>& parameters) const {
    int64_t elements = 0;
    for (const int32_t index : parameters) elements += whole_.all()[index].padded.size();
    return elements;
  }

  Tensor add(Tensor like, Value value) {
    value.dtype = like.dtype;
    value.shape = like.shape();
    like.value = static_cast<int32_t>(graph_.values.size());
    graph_.values.push_back(std::move(value));
    return like;
  }

  Tensor add_copy(Operand operand) {
    const Parameter& parameter = parameter_of(operand);
    return add(first_rows(parameter, operand.form, parameter.padded.rows),
               {.name = (operand.form == Form::gradient ? "d_" : "") + parameter.name});
  }

  Tensor add_own_shard(Operand operand) {
    const ParameterLayout& layout = sharding_.own();
    const Parameter& own = layout.at(parameter_of(operand).name);
    const Tensor like = first_rows(own, operand.form, own.padded.rows);
    const std::string& pool = pool_of(operand.form);
    int64_t offset = operand.form == Form::packed_scales ? own.scales_offset() : own.offset;
    if (own.is_packed()) {
      graph_.pool_bytes[pool] = layout.packed_bytes();
    } else {
      const bool is_trained_only = operand.form == Form::average || operand.form == Form::gradient;
      graph_.pool_bytes[pool] =
          (is_trained_only ? layout.trainable_size() : layout.size()) * size_of(like.dtype);
      offset *= size_of(like.dtype);
    }
    return add(like, {.name = own.name, .storage = Storage::pool, .pool = pool, .offset = offset});
  }

  void add_parts(std::vector<TransferPoint::Part>& parts, Operand operand, const Tensor& copy) {
    const Parameter& parameter = parameter_of(operand);
    for (const auto& [rows, owner] : sharding_.shards_of(parameter)) {
      const int64_t offset = first_rows(parameter, operand.form, rows.begin).bytes();
      const bool is_own = owner == sharding_.group().rank;
      if (is_own && operand.form == Form::rounded)
        emit_added(op::Copy{.x = add_own_shard({operand.parameter, Form::master}),
                            .out = own_rows_of(operand, copy)});
      const bool sends_own = is_own && operand.form != Form::gradient && operand.form != Form::rounded;
      parts.push_back({.value = copy.value,
                       .offset = offset,
                       .bytes = first_rows(parameter, operand.form, rows.end).bytes() - offset,
                       .owner = owner,
                       .source = sends_own ? add_own_shard(operand).value : -1});
    }
  }

  void add_point(TransferPoint point) {
    point.before_op = std::ssize(graph_.ops);
    const auto starts_any = [](const TransferPoint& one) {
      return !one.gathers.empty() || !one.reduces.empty();
    };
    if (starts_any(point) || starts_any(graph_.transfers.back()))
      graph_.transfers.push_back(std::move(point));
  }

  void emit_added(const Op& op) {
    graph_.sharding_ops.insert(std::ssize(graph_.ops));
    graph_.ops.push_back(op);
  }

  Tensor own_rows_of(Operand operand, const Tensor& copy) {
    const Range rows = sharding_.own_rows(parameter_of(operand));
    return add({.dtype = copy.dtype, .rows = rows.size(), .cols = copy.cols},
               {.name = graph_.values[copy.value].name,
                .storage = Storage::slice,
                .base = copy.value,
                .offset = rows.begin * copy.cols * size_of(copy.dtype)});
  }

  void accumulate_own_gradient(Operand operand, const Tensor& reduced) {
    if (sharding_.own_rows(parameter_of(operand)).empty()) return;
    const Tensor own = add_own_shard(operand);
    emit_added(op::Axpby{.x = own, .y = own_rows_of(operand, reduced), .out = own});
  }

  void emit_on_copies(Op op) {
    for_each_operand(op, [&](Tensor& tensor, op::Access /*access*/) {
      const std::optional<Operand> operand = operand_of(tensor);
      if (!operand) return;
      const int32_t copy = current_.at(*operand);
      if (operand->form == Form::gradient && cleared_.insert(copy).second) {
        const Shape shape = graph_.values[copy].shape;
        emit_added(op::Fill{.out = {.rows = shape.rows, .cols = shape.cols, .value = copy}});
      }
      Value view = graph_.values[tensor.value];
      view.base = copy;
      tensor.value = view.storage == Storage::slice ? add(tensor, view).value : copy;
    });
    graph_.ops.push_back(op);
  }

  Graph& graph_;
  const ParameterLayout& whole_;
  const Sharding& sharding_;
  std::vector<Op> ops_;
  std::vector<int32_t> stage_of_op_;
  std::map<Operand, int32_t> current_;  // the value of its copy
  std::set<int32_t> cleared_;           // copies of gradients
};

}  // namespace

void shard_graph(Graph& graph, const ParameterLayout& whole, const Sharding& sharding) {
  const size_t built_values = graph.values.size();
  GraphSharder sharder(graph, whole, sharding);
  const std::vector<Residence> residences = sharder.cut_into_stages();
  sharder.rewrite(residences);
  // No op reads these any longer, and their places are those of the whole pools.
  for (Value& value : std::span(graph.values).first(built_values)) {
    if (value.parameter >= 0) value = {.name = value.name, .dtype = value.dtype, .shape = value.shape};
  }
  // The trainer replays its graph equally often on every rank.
  if (std::ranges::any_of(residences,
                          [](const Residence& one) { return one.operand.form == Form::gradient; }))
    return;
  graph.announcement.assign(reinterpret_cast<const char*>(residences.data()),
                            std::span(residences).size_bytes());
}

Graph follower_graph(const std::string& announcement, const ParameterLayout& whole,
                     const Sharding& sharding) {
  std::vector<Residence> residences(announcement.size() / sizeof(Residence));
  announcement.copy(reinterpret_cast<char*>(residences.data()), announcement.size());
  Graph graph;
  GraphSharder(graph, whole, sharding).rewrite(residences);
  return graph;
}

}  // namespace dew
