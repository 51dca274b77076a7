// Sets up the stand-in GPUs of dew-train-shim and dew-sample-shim from the environment:
//   SHIM_GPUS       how many there are
//   SHIM_FIRST_GPU  the first one's number on the host
//   SHIM_FAULT      product, graphs, ptx, no-nccl, nccl-id, nccl-peers, nccl-sums, or a file whose kernels
//                   do nothing
//   SHIM_NCCL_BREAK the number of the NCCL call during which the network fails

#include <cstdlib>
#include <string_view>

#include "cuda_shim/controls.h"

namespace {

using dew::cuda::shim::Settings;
using dew::cuda::shim::settings;

void read_number(const char* variable, int& number) {
  if (const char* text = std::getenv(variable)) number = static_cast<int>(std::strtol(text, nullptr, 10));
}

[[gnu::constructor]] void set_up_gpus() {
  read_number("SHIM_GPUS", settings.devices);
  read_number("SHIM_FIRST_GPU", settings.first_device);
  read_number("SHIM_NCCL_BREAK", settings.nccl_breaks_at);
  const char* text = std::getenv("SHIM_FAULT");
  const std::string_view fault = text != nullptr ? text : "";
  if (fault == "product") settings.product_factor = 1.001F;
  if (fault == "no-nccl") settings.nccl = Settings::Nccl::missing;
  if (fault == "nccl-id") settings.nccl = Settings::Nccl::without_id;
  if (fault == "nccl-peers") settings.nccl = Settings::Nccl::without_peers;
  if (fault == "nccl-sums") settings.nccl = Settings::Nccl::wrong_sums;
  if (fault.ends_with(".cu")) settings.broken_file = text;
  settings.skips_graphs = fault == "graphs";
  settings.refuses_ptx = fault == "ptx";
}

}  // namespace
