#include "common/device_option.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/nvidia_card.h"
#include "backend/self_check.h"
#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "comm/ranks.h"

namespace dew {
namespace {

/// The N of "cuda:N", or 0 for "cuda".
std::optional<int> gpu_named(std::string_view name) {
  constexpr std::string_view kNumbered = "cuda:";
  if (name == "cuda") return 0;
  if (!name.starts_with(kNumbered) || name.find('-') != std::string_view::npos) return std::nullopt;
  int number = 0;
  const char* last = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + kNumbered.size(), last, number);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

/// Opens a GPU for each rank. The ranks synchronise after every stage, so either all get one or none does.
class GpuOpener {
 public:
  GpuOpener(const DeviceOption& option, int first_gpu, Ranks& ranks)
      : name_(option.name),
        ranks_(ranks),
        // A launcher may show each rank only its own GPUs.
        choices_(std::max(visible_gpus() - first_gpu, 1)),
        options_{.device = first_gpu + static_cast<int>(ranks.local_world().rank % choices_),
                 .graphs = !option.no_cuda_graphs,
                 .flash = !option.no_flash_attention} {}

  /// Null where "auto" must take the CPU.
  std::unique_ptr<Backend> open() && {
    if (!claim()) {
      const bool is_present = visible_gpus() > 0 || has_nvidia_card();
      if (ranks_.least(is_present ? 0 : 1) == 0) console::note("using the CPU: {}", failure_);
      return nullptr;
    }
    if (!all_pass([&] { check_arithmetic(); }) || !connect()) {
      console::warn("using the CPU: {}", failure_);
      return nullptr;
    }
    if (name_ == "auto") console::note("using cuda:{}: {}", options_.device, backend_->traits().hardware);
    return std::move(backend_);
  }

 private:
  bool claim() {
    std::string uuid;
    if (!all_pass([&] { uuid = gpu_uuid(options_.device); })) return false;
    // NCCL lets ranks share a GPU where it takes them to be on different hosts.
    if (const char* host = std::getenv("NCCL_HOSTID")) uuid += host;
    const std::vector<std::string> uuids = ranks_.exchange(uuid);
    return all_pass([&] { require_unshared(uuids); }) &&
           all_pass([&] { backend_ = make_cuda_backend(options_); });
  }

  void require_unshared(const std::vector<std::string>& uuids) const {
    const int64_t sharers = std::ranges::count(uuids, uuids[ranks_.world().rank]);
    if (sharers == 1) return;
    if (const int64_t local = ranks_.local_world().size; visible_gpus() > 1 && local > choices_) {
      throw UsageError("this host has {} ranks and only {} GPUs for them; start one rank for each GPU", local,
                       choices_);
    }
    throw DataError("{} ranks have the same GPU, and each rank needs a GPU of its own", sharers);
  }

  void check_arithmetic() const {
    try {
      check_against_cpu(*backend_, *make_cpu_backend());
    } catch (const DataError& error) {
      throw DataError("cuda:{} ({}) fails its start-up check: {}", options_.device,
                      backend_->traits().hardware, error.what());
    }
  }

  bool connect() {
    if (ranks_.count() == 1) return true;
    std::unique_ptr<Collectives> collectives;
    const auto open_group = [&] {
      try {
        collectives = ranks_.connect(*backend_);
      } catch (const DataError& error) {
        if (visible_gpus() > 1 || ranks_.local_world().size == 1) throw;
        throw DataError(
            "{}. Each rank sees only its own GPU, which can break NCCL; under Slurm, use --gpus-per-node in "
            "place of --gpus-per-task, or add --gres-flags=allow-task-sharing",
            error.what());
      }
    };
    return all_pass([] { load_nccl(); }) && all_pass(open_group) &&
           all_pass([&] { check_transfers(*backend_, *collectives, ranks_.world()); });
  }

  /// Whether `step` threw on no rank. Where the user asked for a GPU, a failure is an error.
  bool all_pass(FunctionRef<void()> step) {
    std::string own;
    try {
      step();
    } catch (const SharedFailure&) {
      throw;
    } catch (const std::exception& exception) {
      const Error error = as_error(exception);
      require_auto(error);
      own = error.what();
    }
    const std::vector<std::string> failures = ranks_.exchange(own);
    const auto first = std::ranges::find_if(failures, [](const std::string& one) { return !one.empty(); });
    if (first == failures.end()) return true;
    failure_ =
        first == failures.begin() ? *first : fmt::format("rank {}: {}", first - failures.begin(), *first);
    require_auto({ExitStatus::bad_data, failure_});
    return false;
  }

  void require_auto(const Error& error) const {
    if (name_ == "auto") return;
    throw Error(error.status(),
                fmt::format("--device {}: {}; --device cpu needs no GPU", name_, error.what()));
  }

  std::string name_;
  Ranks& ranks_;
  int choices_;
  CudaOptions options_;
  std::unique_ptr<Backend> backend_;
  std::string failure_;
};

}  // namespace

void DeviceOption::add_to(Command command) {
  command.option("--device", name, "Where to compute: auto, cpu, cuda or cuda:N")
      .value_name("DEVICE")
      .show_default();
  command.flag("--no-cuda-graphs", no_cuda_graphs, "On a GPU, launch each kernel from the host");
  command.flag("--no-flash-attention", no_flash_attention, "On a GPU, compute attention by matrix products");
}

std::unique_ptr<Backend> DeviceOption::open() const {
  return open(Ranks::alone());
}

std::unique_ptr<Backend> DeviceOption::open(Ranks& ranks) const {
  const std::optional<int> gpu = gpu_named(name);
  if (!gpu && name != "auto" && name != "cpu")
    throw UsageError("--device: {} is not a device; use auto, cpu, cuda or cuda:N", shown(name));
  const bool any_wants_cpu = ranks.least(name == "cpu" ? 0 : 1) == 0;
  if (any_wants_cpu && gpu)
    throw UsageError("--device {}: another rank has --device cpu; start them all alike", name);
  if (!any_wants_cpu) {
    if (std::unique_ptr<Backend> backend = GpuOpener(*this, gpu.value_or(0), ranks).open()) return backend;
  }
  return make_cpu_backend();
}

}  // namespace dew
