#include "comm/link.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "base/console.h"
#include "base/units.h"
#include "comm/launcher.h"

namespace dew {
namespace {

using namespace std::chrono_literals;

constexpr double kSecondsToShareFailure = 20;
constexpr double kSecondsOfLivenessCheck = 2;
/// A stuck rank lets the ranks that wait for it report first, since they can name it.
constexpr double kSecondsForOthersToReport = 2 * kSecondsOfLivenessCheck + 1;
constexpr unsigned kSecondsForMpiToAbort = 3;
/// Sleeping adds latency, and spinning takes the core from a rank that shares it.
constexpr double kSecondsToSpin = 0.05;
/// The watcher polls many times a second, so a longer gap means that the process was suspended.
constexpr double kSecondsOfSuspension = 2;
constexpr size_t kMaxNamed = 8;

}  // namespace

Link::Link(double timeout) : timeout_(timeout), watcher_([this] { watch(); }) {
  try {
    std::unique_ptr<Transport> transport = start_transport();
    world_ = transport->world();
    const std::lock_guard lock(mutex_);
    transport_ = std::move(transport);
    since_arrival_.restart();
  } catch (...) {
    stop_watching();
    throw;
  }
}

Link::~Link() {
  std::unique_ptr<Transport> transport;
  {
    const std::lock_guard lock(mutex_);
    transport = std::move(transport_);
  }
  transport.reset();  // which may hang too
  stop_watching();
}

void Link::stop_watching() {
  {
    const std::lock_guard lock(mutex_);
    is_over_ = true;
  }
  changed_.notify_one();
  watcher_.join();
}

std::string Link::name_of(int64_t rank) const {
  return hosts_.empty() ? fmt::format("rank {}", rank) : fmt::format("rank {} ({})", rank, hosts_[rank]);
}

void Link::start(Transport::Lane lane, FunctionRef<void(Transport&)> post) {
  const std::lock_guard lock(mutex_);
  post(*transport_);
  if (lane == Transport::Lane::bulk && !std::exchange(has_bulk_, true)) changed_.notify_one();
}

/// One poll moves only a few fragments of a large message.
bool Link::poll(Transport::Lane lane) {
  constexpr int kPolls = 16;
  for (int attempt = 0; attempt < kPolls; ++attempt) {
    if (!transport_->is_done(lane)) continue;
    if (lane == Transport::Lane::bulk) has_bulk_ = false;
    return true;
  }
  return false;
}

/// Time spent suspended by a scheduler does not count as a hang.
double Link::seconds_of_silence() {
  if (since_poll_.seconds() > kSecondsOfSuspension) since_arrival_.restart();
  since_poll_.restart();
  return since_arrival_.seconds();
}

void Link::wait(Transport::Lane lane) {
  const Stopwatch waited;
  for (std::unique_lock lock(mutex_); true; lock.lock()) {
    if (poll(lane)) {
      since_arrival_.restart();
      failure_.reset();
      return;
    }
    if (failure_ && waited.seconds() >= std::min(timeout_, kSecondsToShareFailure)) end_job(*failure_);
    const std::optional<int64_t> caller = transport_->next_announced();
    if (caller || seconds_of_silence() >= timeout_) report_hung_ranks(caller);
    lock.unlock();
    waited.seconds() < kSecondsToSpin ? std::this_thread::yield() : std::this_thread::sleep_for(100us);
  }
}

void Link::begin_failing(const Error& error) {
  const std::lock_guard lock(mutex_);
  failure_.emplace(error.status(), fmt::format("{}: {}", name_of(world_.rank), error.what()));
  if (has_bulk_) end_job(*failure_);  // the transfers' buffers are about to be freed
}

void Link::watch() {
  for (std::unique_lock lock(mutex_); !is_over_;) {
    if (has_bulk_ && transport_) poll(Transport::Lane::bulk);
    // A rank that waits on its GPU calls no MPI, and the rank that the GPU waits for may need a message.
    if (transport_) transport_->make_progress();
    if (seconds_of_silence() >= timeout_ + kSecondsForOthersToReport) {
      end_job(transport_
                  ? DataError("{} has made no progress for {}; if a step or a save takes that long, raise "
                              "--rank-timeout",
                              name_of(world_.rank), format_duration(timeout_))
                  : DataError("the ranks have not all met within {}; check the hosts and the network "
                              "between them",
                              format_duration(timeout_)));
    }
    changed_.wait_for(lock, has_bulk_ ? 1ms : 20ms);
  }
}

/// Every waiting rank answers, so the silent ones are the cause. The lowest rank that answered reports them.
void Link::report_hung_ranks(std::optional<int64_t> caller) {
  if (failure_) end_job(*failure_);
  std::set<int64_t> waiting = {world_.rank, caller.value_or(world_.rank)};
  transport_->announce();
  const Stopwatch clock;
  while (clock.seconds() < kSecondsOfLivenessCheck * (*waiting.begin() == world_.rank ? 1 : 2)) {
    while (const std::optional<int64_t> rank = transport_->next_announced()) waiting.insert(*rank);
    std::this_thread::sleep_for(1ms);
  }
  std::vector<std::string> silent;
  for (int64_t rank = 0; rank < world_.size; ++rank) {
    if (!waiting.contains(rank)) silent.push_back(name_of(rank));
  }
  if (const size_t count = silent.size(); count > kMaxNamed) {
    silent.resize(kMaxNamed);
    silent.push_back(fmt::format("{} more", count - kMaxNamed));
  }
  if (silent.empty()) silent.emplace_back("the network");
  end_job(
      DataError("{} did not answer within {}, so the job ends; the same command continues from the last "
                "checkpoint. If a step or a save takes that long, raise --rank-timeout",
                fmt::join(silent, ", "), format_duration(timeout_)));
}

void Link::abort(const Error& error, FunctionRef<void()> abort_transfers) {
  const std::lock_guard lock(mutex_);
  end_job({error.status(), fmt::format("{}: {}", name_of(world_.rank), error.what())}, abort_transfers);
}

void Link::end_job(const Error& error, FunctionRef<void()> abort_transfers) {
  console::print(console::Level::error, error.what());
  alarm(kSecondsForMpiToAbort);
  abort_transfers();
  if (transport_) transport_->abort(static_cast<int>(error.status()));
  _exit(static_cast<int>(error.status()));
}

}  // namespace dew
