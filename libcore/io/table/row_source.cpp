#include "io/table/row_source.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "base/units.h"

namespace dew::table {
namespace {

constexpr size_t kBlocksPerThread = 8;
constexpr size_t kMaxBlocks = 128;
/// Blocks of very long rows end a round sooner.
constexpr size_t kRoundBytes = 2 * kMaxBlocks * kBlockBytes;

void clear_rows(RowBlock& block) {
  block.store.clear();
  block.keys.clear();
  block.batch.lines.clear();
  for (auto& column : block.batch.columns) column.clear();
  block.error.reset();
}

}  // namespace

void refuse_large_cell(int64_t line) {
  throw LineError(line,
                  fmt::format("a cell is longer than the limit of {}; shorten it, or leave its column out",
                              format_bytes(kMaxCellBytes)));
}

void refuse_large_row(int64_t line) {
  throw LineError(line, fmt::format("the row is longer than the limit of {}; is this a table?",
                                    format_bytes(kMaxRowBytes)));
}

size_t RowSource::read(std::deque<RowBlock>& blocks, const TableSource& source) {
  const size_t most = std::min(kBlocksPerThread * thread_count(), kMaxBlocks);
  size_t count = 0;
  for (size_t bytes = 0; count < most && bytes < kRoundBytes; ++count) {
    if (count == blocks.size()) blocks.emplace_back();
    RowBlock& block = blocks[count];
    clear_rows(block);
    if (block.bytes.capacity() > 4 * kBlockBytes) std::string().swap(block.bytes);
    try {
      if (!fetch(block)) break;
      bytes += block.bytes.size();
    } catch (const LineError& error) {
      block.error = error;
      bytes = kRoundBytes;
    }
  }
  parallel_for(static_cast<int64_t>(count), [&](int64_t index) {
    RowBlock& block = blocks[index];
    try {
      if (!block.error) parse(block);
    } catch (const LineError& error) {
      block.error = error;
    }
  });
  for (size_t index = 0; index < count; ++index) {
    RowBlock& block = blocks[index];
    if (block.error) {
      throw DataError("{}: {}", source.place(lines_before_ + block.error->line), block.error->cause);
    }
    for (int64_t& line : block.batch.lines) line += lines_before_;
    lines_before_ += block.lines;
  }
  return count;
}

}  // namespace dew::table
