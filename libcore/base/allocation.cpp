#include "base/allocation.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <utility>
#include <vector>

namespace dew {
namespace {

/// The folders of this process's cgroup and its ancestors, whose limits all apply. Version 1 has a tree per
/// controller; version 2 has one tree and lists no controller.
std::vector<std::string> cgroup_folders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {  // ID:CONTROLLERS:PATH
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool listed = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!controllers.empty() && !listed) continue;
    const std::string tree = root + "/sys/fs/cgroup" + (listed ? "/" + controller : "");
    std::string path = line.substr(second + 1);
    for (; path.starts_with('/'); path.erase(path.rfind('/'))) folders.push_back(tree + path);
    folders.push_back(tree);
  }
  return folders;
}

/// Field `position` of a file, as a number; 0 or less where there is none, as for "max".
int64_t number_in(const std::string& path, int position = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int word = 0; word <= position; ++word) {
    if (!(file >> number)) return 0;
  }
  return number;
}

/// Address space that no plan counts: buffers for reading and saving, and each thread's stack and scratch.
constexpr int64_t kUnplannedBytes = 96 << 20;
constexpr int64_t kBytesPerThread = 16 << 20;

Sharers current_sharers;

}  // namespace

void set_sharers(Sharers sharers) {
  current_sharers = sharers;
}

std::string cpu_affinity() {
  cpu_set_t allowed;
  std::string mask(sysconf(_SC_NPROCESSORS_ONLN), '1');
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return mask;
  mask.clear();
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) mask += CPU_ISSET(cpu, &allowed) ? '1' : '0';
  return mask.erase(mask.rfind('1') + 1);
}

int allocated_cpus(const std::string& root) {
  int64_t cpus = std::ranges::count(cpu_affinity(), '1') / current_sharers.of_cpus;
  const auto apply_quota = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cpus = std::min(cpus, quota / period / current_sharers.of_host);
  };
  for (const std::string& folder : cgroup_folders(root, "cpu")) {
    apply_quota(number_in(folder + "/cpu.max"), number_in(folder + "/cpu.max", 1));
    apply_quota(number_in(folder + "/cpu.cfs_quota_us"), number_in(folder + "/cpu.cfs_period_us"));
  }
  const char* slurm = std::getenv("SLURM_CPUS_PER_TASK");
  if (const int64_t given = slurm == nullptr ? 0 : std::strtol(slurm, nullptr, 10); given > 0)
    cpus = std::min(cpus, given);
  return static_cast<int>(std::max<int64_t>(cpus, 1));
}

int64_t allocated_memory(const std::string& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string& folder : cgroup_folders(root, "memory")) {
    for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
      if (const int64_t limit = number_in(folder + name); limit > 0) bytes = std::min(bytes, limit);
    }
  }
  return std::min(bytes / current_sharers.of_host, room_under_ulimit().value_or(bytes));
}

std::optional<int64_t> room_under_ulimit() {
  std::optional<int64_t> room;
  // Each limit, and the field of /proc/self/statm that counts pages against it.
  for (const auto& [resource, word] : {std::pair(RLIMIT_AS, 0), std::pair(RLIMIT_DATA, 5)}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > INT64_MAX) continue;
    const int64_t used = number_in("/proc/self/statm", word) * sysconf(_SC_PAGESIZE);
    const int64_t unused = static_cast<int64_t>(limit.rlim_cur) - used;
    const int64_t left = unused - std::min(kUnplannedBytes + kBytesPerThread * allocated_cpus(), unused / 2);
    room = std::clamp<int64_t>(left, 0, room.value_or(INT64_MAX));
  }
  return room;
}

void fit_allocator_to_ulimit() {
  // glibc reserves 64 MB of addresses for each thread's arena, which costs nothing except under this limit.
  if (room_under_ulimit()) mallopt(M_ARENA_MAX, 1);
}

void release_free_memory() {
  malloc_trim(0);
}

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t separator = line.find(": ");
    if (line.starts_with("model name") && separator != std::string::npos) return line.substr(separator + 2);
  }
  return "unknown";
}

}  // namespace dew
