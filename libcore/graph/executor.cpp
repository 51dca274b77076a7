#include "graph/executor.h"

#include <algorithm>

#include "base/error.h"
#include "base/stopwatch.h"

namespace dew {

Inputs::Inputs(const Graph& graph) : batch_size_(graph.batch_size), block_(graph.input_bytes) {
  for (const Value& value : graph.values) {
    if (value.storage == Storage::input) by_name_[value.name] = &value;
  }
}

std::span<std::byte> Inputs::find(std::string_view name, int64_t element_bytes) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end() || size_of(found->second->dtype) != element_bytes) {
    throw InternalError("the graph has no input '{}' of {}-byte elements", name, element_bytes);
  }
  return std::span(block_).subspan(found->second->offset, found->second->bytes());
}

Executor::Executor(Graph graph, Memory& memory)
    : graph_(std::move(graph)),
      backend_(memory.backend()),
      peers_(memory.peers()),
      plan_(plan_memory(graph_, backend_)),
      scratch_(memory.scratch(std::max(plan_.scratch_bytes(), kAlignment))),
      inputs_(backend_.allocate(std::max(graph_.input_bytes, kAlignment))) {
  if (!graph_.transfers.empty() && peers_ == nullptr) throw InternalError("sharded weights need their peers");
  for (const Value& value : graph_.values) {
    addresses_.push_back(address_of(value, plan_.offsets[addresses_.size()], memory));
  }
}

std::byte* Executor::address_of(const Value& value, int64_t arena_offset, Memory& memory) {
  switch (value.storage) {
    case Storage::input: return inputs_.get() + value.offset;
    case Storage::pool: return memory.pool(value.pool, graph_.pool_bytes.at(value.pool)) + value.offset;
    case Storage::slice:
      return addresses_[value.base] == nullptr ? nullptr : addresses_[value.base] + value.offset;
    case Storage::constant:
      constants_.push_back(backend_.allocate(value.bytes()));
      backend_.upload(constants_.back().get(), value.constant);
      return constants_.back().get();
    default:
      return arena_offset < 0 ? nullptr : scratch_->get() + arena_offset;  // no op uses an unplaced value
  }
}

std::vector<Op> Executor::bound_ops(int64_t batch_size, Range range) const {
  std::vector<Op> ops;
  for (int64_t index = range.begin; index < std::min(range.end, std::ssize(graph_.ops)); ++index) {
    Op op = graph_.ops[index];
    bool empty = batch_size == 0 && !graph_.sharding_ops.contains(index);
    for_each_operand(op, [&](Tensor& tensor, op::Access /*access*/) {
      const Value& value = graph_.values[tensor.value];
      tensor.data = addresses_[tensor.value];
      if (value.example_rows > 0)
        tensor.rows = std::min(tensor.rows, batch_size * value.example_rows - value.first_row);
      empty |= tensor.rows <= 0;
    });
    if (!empty) ops.push_back(op);
  }
  return ops;
}

Program& Executor::start(const Inputs& inputs, int64_t batch_size, Range ops) {
  if (batch_size < (graph_.transfers.empty() ? 1 : 0) || batch_size > graph_.batch_size)
    throw InternalError("cannot run {} of {} batch_size", batch_size, graph_.batch_size);
  // A decoder uses hundreds of batch sizes, and on a GPU each program holds memory that no plan counts.
  constexpr size_t kMaxPrograms = 64;
  if (programs_.size() == kMaxPrograms && !programs_.contains(batch_size)) programs_.clear();
  std::unique_ptr<Program>& program = programs_[batch_size][{ops.begin, ops.end}];
  if (!program) program = backend_.prepare(bound_ops(batch_size, ops), scratch_->get() + plan_.arena_bytes);
  if (ops.begin == 0) upload(inputs);
  return *program;
}

void Executor::upload(const Inputs& inputs) {
  if (!inputs.block().empty()) backend_.upload(inputs_.get(), inputs.block());
}

void Executor::start_transfers(const TransferPoint& point) {
  const auto buckets_of = [&](const std::vector<TransferPoint::Part>& parts) {
    std::vector<Bucket> buckets;
    buckets.reserve(parts.size());
    for (const TransferPoint::Part& part : parts) {
      buckets.push_back({.data = addresses_[part.value] + part.offset,
                         .bytes = part.bytes,
                         .owner = part.owner,
                         .source = part.source < 0 ? nullptr : addresses_[part.source]});
    }
    return buckets;
  };
  Collectives& collectives = peers_->collectives();
  collectives.join();
  if (!point.gathers.empty()) collectives.start_broadcast(Mesh::Axis::shards, buckets_of(point.gathers));
  if (!point.reduces.empty()) collectives.start_reduce(Mesh::Axis::shards, buckets_of(point.reduces));
}

void Executor::replay(Range ops, FunctionRef<void(Range)> run_ops) {
  if (graph_.transfers.empty()) return run_ops(ops);
  if (ops.begin == 0 && !graph_.announcement.empty()) peers_->announce(graph_.announcement);
  const bool runs_to_end = ops.end >= std::ssize(graph_.ops);
  const auto run_until = [&](int64_t end) {
    if (ops.begin < end) run_ops({ops.begin, end});
    ops.begin = end;
  };
  for (const TransferPoint& point : graph_.transfers) {
    if (point.before_op < ops.begin || (point.before_op >= ops.end && !runs_to_end)) continue;
    run_until(point.before_op);
    start_transfers(point);
  }
  run_until(std::min(ops.end, std::ssize(graph_.ops)));
}

void Executor::run(const Inputs& inputs, int64_t batch_size, Range ops) {
  replay(ops, [&](Range part) { start(inputs, batch_size, part).run(); });
}

void Executor::trace(const Inputs& inputs, int64_t batch_size, FunctionRef<void(const Op&)> after) {
  time(inputs, batch_size, kAllOps, [&](const Op& op, double /*seconds*/) { after(op); });
}

void Executor::time(const Inputs& inputs, int64_t batch_size, Range ops,
                    FunctionRef<void(const Op&, double)> after) {
  replay(ops, [&](Range part) {
    Program& program = start(inputs, batch_size, part);
    std::byte any{};
    backend_.download(std::span(&any, 1), inputs_.get());  // to wait for the back end
    size_t index = 0;
    for (const Op& op : bound_ops(batch_size, part)) {
      const Stopwatch clock;
      program.run_one(index++);
      after(op, clock.seconds());
    }
  });
}

void Executor::download_bytes(const Tensor& tensor, std::span<std::byte> destination) {
  if (graph_.values[graph_.owner_of(tensor)].storage == Storage::arena ||
      std::ssize(destination) > tensor.bytes()) {
    throw InternalError("{} is no output, or is smaller than asked", graph_.values[tensor.value].name);
  }
  backend_.download(destination, addresses_[tensor.value]);
}

}  // namespace dew
