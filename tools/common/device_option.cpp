#include "common/device_option.h"

#include <charconv>
#include <optional>
#include <string_view>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "base/console.h"
#include "base/error.h"
#include "text/json_string.h"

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

}  // namespace

void DeviceOption::add_to(Command command) {
  command.option("--device", name, "Where to compute: auto, cpu, cuda or cuda:N")
      .value_name("DEVICE")
      .show_default();
  command.flag("--no-cuda-graphs", no_cuda_graphs, "On a GPU, launch each kernel from the host");
  command.flag("--no-flash-attention", no_flash_attention, "On a GPU, compute attention by matrix products");
}

std::unique_ptr<Backend> DeviceOption::open(Seat on_host) const {
  if (name == "cpu") return make_cpu_backend();
  const bool chooses = name == "auto";
  std::optional<int> gpu = chooses ? 0 : gpu_named(name);
  if (!gpu) throw UsageError("--device: {} is not a device; use auto, cpu, cuda or cuda:N", shown(name));
  // A launcher may show each rank its own GPU alone.
  if (const int visible = visible_gpus(); visible > 1) {
    if (*gpu<visible&& * gpu + on_host.ranks> visible) {
      throw UsageError(
          "--device {}: this host has {} ranks and only {} GPUs for them; start one rank for each GPU", name,
          on_host.ranks, visible - *gpu);
    }
    *gpu += static_cast<int>(on_host.rank);
  }

  if (const std::optional<std::string> obstacle = cuda_obstacle(*gpu)) {
    if (!chooses) throw DataError("--device {}: {}; --device cpu needs no GPU", name, *obstacle);
    console::note("using the CPU: {}", *obstacle);
    return make_cpu_backend();
  }
  std::unique_ptr<Backend> backend =
      make_cuda_backend({.device = *gpu, .graphs = !no_cuda_graphs, .flash = !no_flash_attention});
  if (chooses) console::note("using cuda:{}: {}", *gpu, backend->traits().hardware);
  return backend;
}

}  // namespace dew
