#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "backend/collectives.h"

namespace dew {

/// The interface of the module that links MPI, which only a multi-rank launch loads. No call blocks, and one
/// thread at a time may call. Buffers must last until is_done().
class Transport {
 public:
  /// Transfers on one lane never match or hold up those on another.
  enum class Lane : uint8_t { control, bulk };

  /// Ends MPI, which waits for every rank.
  virtual ~Transport() = default;

  virtual World world() const = 0;

  /// On the control lane. `all` gets each rank's bytes in order. `sizes` may be empty if they are equal.
  virtual void gather(std::span<const char> mine, std::span<char> all, std::span<const int> sizes) = 0;

  /// Forms the groups of sum() and copy(). It alone blocks, until every rank has called it.
  virtual void form_groups(const Mesh& mesh) = 0;

  // On the bulk lane.
  virtual void sum(Mesh::Axis axis, std::span<float> values, int64_t owner) = 0;
  virtual void copy(Mesh::Axis axis, std::span<std::byte> bytes, int64_t owner) = 0;
  virtual void send(std::span<const float> values, int64_t to) = 0;
  virtual void receive(std::span<float> values, int64_t from) = 0;

  /// Also advances the transfers of every lane.
  virtual bool is_done(Lane lane) = 0;
  /// Delivers what this rank has sent. A call may be done here while other ranks still wait for its data.
  virtual void make_progress() = 0;

  /// Liveness check: tells every other rank that this one is alive, and returns a rank that has done so.
  virtual void announce() = 0;
  virtual std::optional<int64_t> next_announced() = 0;

  /// Has the launcher end every rank.
  virtual void abort(int status) = 0;
};

}  // namespace dew

/// Starts MPI. Null where the library cannot be called from several threads in turn.
extern "C" dew::Transport* dew_start_mpi();
