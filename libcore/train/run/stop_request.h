#pragma once

#include <optional>
#include <string>

#include "base/stopwatch.h"

namespace dew {

/// Thrown at a point where a run can be saved, to end it there.
struct Stop {
  std::string reason;
  bool is_final = false;  // the run is not meant to go on
};

/// Says when a run should save and stop: after a signal, or before its time is up.
class StopRequest {
 public:
  /// Starts the clock. From here on SIGTERM, SIGINT and SIGUSR1 request a stop, and only a repeated SIGINT
  /// ends the process.
  explicit StopRequest(std::optional<double> time_limit);

  /// Why to stop, or "": a signal has come, or another unit of work and a save might not end in time. Call it
  /// after each unit, so that even the shortest launch completes one.
  std::string check(double seconds_to_save);

  /// Call before the first unit of work, so that start-up does not count as one. Only checks for a signal.
  std::string begin_work();

 private:
  std::optional<double> time_limit_;
  Stopwatch clock_;
  Stopwatch piece_;
  double longest_piece_ = 0;
};

}  // namespace dew
