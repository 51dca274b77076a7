#include "comm/ranks.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <numeric>
#include <set>

#include "base/allocation.h"
#include "base/console.h"
#include "comm/link.h"

namespace dew {
namespace {

using Lane = Transport::Lane;

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool share_a_cpu(const std::string& one, const std::string& other) {
  for (size_t cpu = 0; cpu < std::min(one.size(), other.size()); ++cpu) {
    if (one[cpu] == '1' && other[cpu] == '1') return true;
  }
  return false;
}

class HostCollectives final : public Collectives {
 public:
  explicit HostCollectives(Link& link) : link_(link) {}

  void start_reduce(Mesh::Axis axis, std::span<const Bucket> buckets) override {
    link_.start(Lane::bulk, [&](Transport& transport) {
      for (const Bucket& one : buckets)
        transport.sum(axis, {static_cast<float*>(one.data), one.bytes / sizeof(float)}, one.owner);
    });
  }

  void start_broadcast(Mesh::Axis axis, std::span<const Bucket> buckets) override {
    for (const Bucket& one : buckets) {
      if (one.source != nullptr) std::memcpy(one.data, one.source, one.bytes);
    }
    link_.start(Lane::bulk, [&](Transport& transport) {
      for (const Bucket& one : buckets)
        transport.copy(axis, {static_cast<std::byte*>(one.data), static_cast<size_t>(one.bytes)}, one.owner);
    });
  }

  void join() override { link_.wait(Lane::bulk); }

 private:
  Link& link_;
};

}  // namespace

/// Most messages fit inline, so an exchange is usually one gather.
struct Ranks::Envelope {
  ExitStatus status = ExitStatus::done;
  Purpose purpose = Purpose::exchange;
  int size = 0;
  std::array<char, 120> text{};

  bool holds_all() const { return size <= std::ssize(text); }
};

Ranks::Ranks() = default;
Ranks::~Ranks() = default;

Ranks& Ranks::alone() {
  static Ranks one;
  return one;
}

Ranks::Ranks(double timeout) : link_(std::make_unique<Link>(timeout)), world_(link_->world()) {
  if (!leads()) console::mute();
  meet();
}

void Ranks::meet() {
  const std::vector<std::string> hosts = exchange(host_name());
  const std::vector<std::string> affinities = exchange(cpu_affinity());
  Sharers sharers{.of_host = 0, .of_cpus = 0};
  for (int64_t rank = 0; rank < count(); ++rank) {
    if (hosts[rank] != hosts[world_.rank]) continue;
    if (rank == world_.rank) local_world_.rank = sharers.of_host;
    ++sharers.of_host;
    if (share_a_cpu(affinities[rank], affinities[world_.rank])) ++sharers.of_cpus;
  }
  local_world_.size = sharers.of_host;
  hosts_ = std::ssize(std::set(hosts.begin(), hosts.end()));
  set_sharers(sharers);
  link_->set_hosts(hosts);
}

std::vector<Ranks::Message> Ranks::gather(const Message& mine) {
  if (!link_) return {mine};
  const auto pass_round = [&](std::span<const char> own, std::span<char> all, std::span<const int> sizes) {
    link_->start(Lane::control, [&](Transport& transport) { transport.gather(own, all, sizes); });
    link_->wait(Lane::control);
  };
  Envelope own{.status = mine.status, .purpose = mine.purpose, .size = static_cast<int>(mine.text.size())};
  mine.text.copy(own.text.data(), own.text.size());
  std::vector<Envelope> envelopes(count());
  pass_round({reinterpret_cast<char*>(&own), sizeof own},
             {reinterpret_cast<char*>(envelopes.data()), envelopes.size() * sizeof own}, {});

  std::vector<int> long_sizes;
  long_sizes.reserve(envelopes.size());
  for (const Envelope& one : envelopes) long_sizes.push_back(one.holds_all() ? 0 : one.size);
  std::string long_texts(std::reduce(long_sizes.begin(), long_sizes.end()), '\0');
  if (!long_texts.empty())
    pass_round(std::span(mine.text).first(long_sizes[world_.rank]), long_texts, long_sizes);

  std::vector<Message> messages;
  const char* next_long = long_texts.data();
  for (const Envelope& one : envelopes) {
    messages.push_back(
        {one.status, std::string(one.holds_all() ? one.text.data() : next_long, one.size), one.purpose});
    if (!one.holds_all()) next_long += one.size;
  }
  return messages;
}

/// Names the rank, unless it is the lead, whose failures (such as a write) usually concern the whole job.
SharedFailure Ranks::first_failure(const std::vector<Message>& messages) const {
  const auto first =
      std::ranges::find_if(messages, [](const Message& one) { return one.status != ExitStatus::done; });
  if (first == messages.begin()) return {first->status, first->text};
  return {first->status, fmt::format("{}: {}", link_->name_of(first - messages.begin()), first->text)};
}

std::vector<Ranks::Message> Ranks::gather_checked(const Message& mine) {
  const auto announces = [](const Message& one) { return one.purpose == Purpose::announce_gathers; };
  while (true) {
    std::vector<Message> messages = gather(mine);
    for (const Message& one : messages) {
      if (one.status != ExitStatus::done) throw first_failure(messages);
    }
    if (std::ranges::none_of(messages, announces)) return messages;
    const auto group = std::span(messages).subspan(shard_group_.begin, shard_group_.size());
    const auto first = std::ranges::find_if(group, announces);
    if (first == group.end()) continue;
    if (announces(mine) && mine.text == first->text) return messages;
    follow_(first->text);
  }
}

void Ranks::announce_gathers(std::string_view gathers) {
  gather_checked({.text = std::string(gathers), .purpose = Purpose::announce_gathers});
}

void Ranks::follow_gathers_of(Range group, std::function<void(const std::string&)> follow) {
  shard_group_ = group;
  follow_ = std::move(follow);
}

std::vector<std::string> Ranks::exchange(std::string_view mine) {
  std::vector<std::string> texts;
  for (Message& one : gather_checked({.text = std::string(mine)})) texts.push_back(std::move(one.text));
  return texts;
}

std::string Ranks::first_given(std::string_view mine) {
  for (const std::string& text : exchange(mine)) {
    if (!text.empty()) return text;
  }
  return "";
}

void Ranks::require_same(std::string_view what, std::string_view value, std::string_view remedy) {
  const std::vector<std::string> values = exchange(value);
  for (int64_t rank = 1; rank < count(); ++rank) {
    if (values[rank] == values.front()) continue;
    throw SharedFailure(
        ExitStatus::bad_usage,
        fmt::format("the ranks differ in {}: {} has {}, and {} has {}; {}", what, link_->name_of(0),
                    values.front(), link_->name_of(rank), values[rank], remedy));
  }
}

void Ranks::lead_and_serve(FunctionRef<void()> work, FunctionRef<void(std::string_view)> serve) {
  if (leads()) work();
  for (Message lead; (lead = gather_checked({}).front()).purpose == Purpose::call_workers;) serve(lead.text);
}

void Ranks::call_workers(std::string_view request) {
  gather_checked({.text = std::string(request), .purpose = Purpose::call_workers});
}

void Ranks::send_to_lead(std::span<float> values, int64_t owner) {
  if (owner == 0) return;
  link_->start(Lane::bulk, [&](Transport& transport) {
    leads() ? transport.receive(values, owner) : transport.send(values, 0);
  });
  link_->wait(Lane::bulk);
}

SharedFailure Ranks::share(const std::exception& exception) {
  if (const auto* shared = dynamic_cast<const SharedFailure*>(&exception)) return *shared;
  const Error error = as_error(exception);
  if (link_) link_->begin_failing(error);
  return first_failure(gather({error.status(), error.what()}));
}

ExitStatus Ranks::run(FunctionRef<ExitStatus()> job) {
  if (!link_) return job();
  try {
    const ExitStatus status = job();
    barrier();  // the lead may still fail to write
    return status;
  } catch (const std::exception& exception) {
    // Printed before MPI ends, since the launcher kills every rank as soon as one exits with a failure.
    const SharedFailure failure = share(exception);
    if (leads()) console::print(console::Level::error, failure.what());
    return failure.status();
  }
}

std::unique_ptr<Collectives> Ranks::connect(Backend& backend, int64_t fsdp) {
  if (!link_) return nullptr;
  const Mesh mesh{world_, fsdp};
  const auto from_first = [&](Mesh::Axis axis, const std::string& mine) {
    return exchange(mine)[mesh.first_along(axis)];
  };
  const auto end_job = [this](const Error& error, FunctionRef<void()> abort) { link_->abort(error, abort); };
  if (std::unique_ptr<Collectives> own = backend.connect({mesh, from_first, end_job})) return own;
  barrier();  // which has a timeout
  link_->start(Lane::control, [&](Transport& transport) { transport.form_groups(mesh); });
  return std::make_unique<HostCollectives>(*link_);
}

}  // namespace dew
