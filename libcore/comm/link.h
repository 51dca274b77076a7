#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/stopwatch.h"
#include "comm/transport.h"

namespace dew {

/// A transport with a thread that keeps its transfers moving while the caller computes, and that ends the job
/// once nothing has arrived for `timeout` seconds.
class Link {
 public:
  explicit Link(double timeout);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  World world() const { return world_; }
  /// By rank, for messages.
  void set_hosts(std::vector<std::string> hosts) { hosts_ = std::move(hosts); }
  /// Such as "rank 2 (node07)".
  std::string name_of(int64_t rank) const;

  void start(Transport::Lane lane, FunctionRef<void(Transport&)> post);
  void wait(Transport::Lane lane);

  /// Marks this rank as failing until a wait ends. If the others do not receive the error soon, it prints the
  /// error itself and ends the job.
  void begin_failing(const Error& error);

  /// For a failure that no rank can recover from. Any thread may call it. No message passes from then on, so
  /// nothing that `abort_transfers` lets run can be saved.
  [[noreturn]] void abort(const Error& error, FunctionRef<void()> abort_transfers);

 private:
  void watch();
  double seconds_of_silence();
  bool poll(Transport::Lane lane);
  [[noreturn]] void report_hung_ranks(std::optional<int64_t> caller);
  [[noreturn]] void end_job(
      const Error& error, FunctionRef<void()> abort_transfers = [] {});
  void stop_watching();

  double timeout_;
  World world_;
  std::vector<std::string> hosts_;

  std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  std::unique_ptr<Transport> transport_;
  Stopwatch since_arrival_;
  Stopwatch since_poll_;
  std::optional<Error> failure_;
  bool has_bulk_ = false;
  bool is_over_ = false;
  std::thread watcher_;
};

}  // namespace dew
