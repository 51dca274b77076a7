#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "data/table/sequence_reader.h"
#include "data/table/split_sequences.h"

namespace dew {

/// Sequences to score. The first history() events of each are only context.
class ScoredSequences {
 public:
  virtual ~ScoredSequences() = default;

  virtual int64_t count() const = 0;
  virtual int64_t history(int64_t sequence) const = 0;
  /// With the history.
  virtual int64_t length(int64_t sequence) const = 0;
  /// Copies the positions [begin, end) into `events`, at the offset `at`.
  virtual void read(int64_t sequence, int64_t begin, int64_t end, Events& events, int64_t at) const = 0;
  /// For each sequence.
  virtual std::vector<std::vector<Hole>> holes() const = 0;
};

/// Those of a dataset's split, which must outlive it.
class StoredSequences final : public ScoredSequences {
 public:
  explicit StoredSequences(const TableSplit& split) : sequences_(split) {}

  int64_t count() const override { return sequences_.count(); }
  int64_t history(int64_t sequence) const override { return sequences_.history(sequence); }
  int64_t length(int64_t sequence) const override { return sequences_.length(sequence); }
  void read(int64_t sequence, int64_t begin, int64_t end, Events& events, int64_t at) const override {
    sequences_.read(sequence, begin, end, events, at);
  }
  std::vector<std::vector<Hole>> holes() const override { return sequences_.holes(); }

 private:
  SplitSequences sequences_;
};

/// Those of a raw table, which must outlive it.
class RawSequences final : public ScoredSequences {
 public:
  RawSequences(std::span<const EventSequence> sequences, size_t columns)
      : sequences_(sequences), columns_(columns) {}

  int64_t count() const override { return std::ssize(sequences_); }
  int64_t history(int64_t /*sequence*/) const override { return 0; }
  int64_t length(int64_t sequence) const override { return sequences_[sequence].events.length(); }
  void read(int64_t sequence, int64_t begin, int64_t end, Events& events, int64_t at) const override {
    for (size_t column = 0; column < columns_; ++column) {
      std::ranges::copy(sequences_[sequence].events.column(column).subspan(begin, end - begin),
                        events.column(column).begin() + at);
    }
  }
  std::vector<std::vector<Hole>> holes() const override {
    std::vector<std::vector<Hole>> all;
    all.reserve(sequences_.size());
    for (const EventSequence& sequence : sequences_) all.push_back(sequence.holes);
    return all;
  }

 private:
  std::span<const EventSequence> sequences_;
  size_t columns_;
};

/// How likely a model found one event: for each target, nothing where it is missing.
struct EventLikelihood {
  int64_t sequence = 0;
  int64_t position = 0;
  std::vector<std::optional<float>> logs;
};

}  // namespace dew
