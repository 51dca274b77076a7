#include "infer/embed/sequence_embedding.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/progress.h"

namespace dew {
namespace {

struct Pool {
  EventSequence sequence;
  std::vector<double> sum;  // [width]
  int64_t rows = 0;
};

/// The views of some sequences, each with the pool that it adds to.
struct PoolViews {
  std::vector<EventView> views;
  std::vector<Pool*> pools;
};

void add_up(const TableModel& model, ViewPasses& passes, const PoolViews& all, Pooling pooling) {
  const int64_t context = model.config.context;
  const int64_t width = model.config.width;
  for (int64_t first = 0; first < std::ssize(all.views); first += passes.batch()) {
    const auto views =
        std::span(all.views).subspan(first, std::min(passes.batch(), std::ssize(all.views) - first));
    const std::vector<float> hidden = passes.run(views);
    for (int64_t example = 0; example < std::ssize(views); ++example) {
      Pool& pool = *all.pools[first + example];
      const int64_t from =
          pooling == Pooling::last ? context - 1 : std::max<int64_t>(-views[example].start, 0);
      for (int64_t row = from; row < context; ++row, ++pool.rows) {
        for (int64_t at = 0; at < width; ++at) pool.sum[at] += hidden[(example * context + row) * width + at];
      }
    }
  }
}

}  // namespace

void embed_sequences(TableModel& model, SequenceReader& reader, const EmbeddingOptions& options,
                     FunctionRef<void(const EventSequence&, std::span<const float>)> visit) {
  const int64_t context = model.config.context;
  ViewPasses passes(model);
  Progress progress({.label = "embedding", .unit = "events", .total = reader.rows()});
  for (bool has_more = true; has_more;) {
    std::deque<Pool> pools;
    PoolViews all;
    for (EventSequence sequence;
         std::ssize(all.views) < passes.batch() && (has_more = reader.read(sequence));) {
      Pool& pool =
          pools.emplace_back(Pool{std::exchange(sequence, {}), std::vector<double>(model.config.width)});
      for (int64_t end = pool.sequence.events.length(); end > 0; end -= context) {
        all.views.push_back({pool.sequence.events, end - context});
        all.pools.push_back(&pool);
        if (options.pooling == Pooling::last) break;
      }
    }
    add_up(model, passes, all, options.pooling);
    for (const Pool& pool : pools) {
      visit(pool.sequence, pooled_vector(pool.sum, pool.rows, options.normalize));
      progress.advance(pool.sequence.events.length());
    }
  }
}

}  // namespace dew
