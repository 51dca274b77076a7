#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "backend/backend.h"
#include "base/error.h"

namespace dew {

class Link;

/// A failure that every rank has been told of, and that each throws from the same point of the job.
class SharedFailure : public Error {
 public:
  using Error::Error;
};

/// The processes that share a job. Rank 0 leads: it alone writes files and prints. Unless a function only
/// describes this rank, every rank must call it at the same point, and it may throw a SharedFailure.
class Ranks {
 public:
  /// For a single-process job.
  static Ranks& alone();
  /// Starts MPI, and divides each host's CPUs and memory among its ranks. The job ends, with status 1, once
  /// a rank has waited `timeout` seconds for another.
  explicit Ranks(double timeout);
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks();

  World world() const { return world_; }
  int64_t count() const { return world_.size; }
  bool leads() const { return world_.rank == 0; }
  /// Among the ranks of this host.
  World local_world() const { return local_world_; }
  int64_t hosts() const { return hosts_; }

  /// All-gather of byte strings.
  std::vector<std::string> exchange(std::string_view mine);
  /// All-gather of a plain value.
  template <class Value>
  requires std::is_trivially_copyable_v<Value> std::vector<Value> all_gather(const Value& mine) {
    std::vector<Value> values;
    for (const std::string& bytes : exchange({reinterpret_cast<const char*>(&mine), sizeof mine})) {
      Value value{};
      bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
      values.push_back(value);
    }
    return values;
  }
  void barrier() { exchange({}); }
  std::string from_lead(std::string_view mine) { return exchange(leads() ? mine : "").front(); }
  /// The lowest rank's non-empty value, or "".
  std::string first_given(std::string_view mine);
  /// Only the lead calls `decide`.
  bool lead_decides(FunctionRef<bool()> decide) { return all_gather(leads() && decide()).front(); }
  int64_t least(int64_t mine) { return std::ranges::min(all_gather(mine)); }
  /// Throws if any rank's `value` differs from the lead's.
  void require_same(std::string_view what, std::string_view value, std::string_view remedy);

  /// Runs `work` on the lead. The others wait, and call `serve` once for each of its call_workers().
  void lead_and_serve(FunctionRef<void()> work, FunctionRef<void(std::string_view)> serve);
  /// Only the lead calls this, inside lead_and_serve().
  void call_workers(std::string_view request = {});
  /// Sends `values` from the owner to the lead. Only those two call it.
  void send_to_lead(std::span<float> values, int64_t owner);

  /// Gathering sharded weights takes every rank of a group, also one that has no use for them. So a rank
  /// announces its gathers, and this returns once the others will take part: each has announced the same,
  /// or calls its `follow` with them from whichever exchange it waits in.
  void announce_gathers(std::string_view gathers);
  void follow_gathers_of(Range group, std::function<void(const std::string&)> follow);

  /// Call on catching any exception. Unless it is shared already, the others throw it from their next
  /// exchange.
  SharedFailure share(const std::exception& exception);

  /// Runs a whole job, so that every rank ends with one status and a failure is printed once.
  ExitStatus run(FunctionRef<ExitStatus()> job);

  /// Null where the job is one process. It must outlive neither this nor the back end.
  std::unique_ptr<Collectives> connect(Backend& backend, int64_t fsdp = 1);

 private:
  enum class Purpose : uint8_t { exchange, call_workers, announce_gathers };
  struct Envelope;
  struct Message {
    ExitStatus status = ExitStatus::done;  // otherwise `text` is an error message
    std::string text;
    Purpose purpose = Purpose::exchange;
  };

  Ranks();
  std::vector<Message> gather(const Message& mine);
  /// Throws where any rank has failed. Repeats `mine` for as long as other ranks announce gathers.
  std::vector<Message> gather_checked(const Message& mine);
  SharedFailure first_failure(const std::vector<Message>& messages) const;
  void meet();

  std::unique_ptr<Link> link_;
  World world_;
  World local_world_;
  int64_t hosts_ = 1;
  Range shard_group_;
  std::function<void(const std::string&)> follow_;
};

}  // namespace dew
