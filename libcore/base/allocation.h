#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace dew {

/// How many of the job's processes, this one included, share its CPUs and memory.
struct Sharers {
  int of_host = 1;  // on this host, sharing its memory and the cgroup's quota
  int of_cpus = 1;  // whose affinity overlaps this one's
};

/// The functions below then give one process's share.
void set_sharers(Sharers sharers);

/// A '1' or a '0' for each CPU up to the last that this process may run on.
std::string cpu_affinity();

/// The CPUs that this job may use: the least of its affinity, its cgroup quota (rounded down, at least 1)
/// and SLURM_CPUS_PER_TASK. `root` is a prefix for /proc and /sys, for tests.
int allocated_cpus(const std::string& root = "");

/// The bytes that this job may use: the least of the machine's memory and its cgroup limit.
int64_t allocated_memory(const std::string& root = "");

/// What `ulimit -v` and `ulimit -d` still let this process take, if either is set.
std::optional<int64_t> room_under_ulimit();
/// Call before any thread starts.
void fit_allocator_to_ulimit();

/// Returns the heap's free pages to the system. The allocator keeps those that lie below a live block.
void release_free_memory();

/// The processor's model name, or "unknown".
std::string processor_name();

}  // namespace dew
