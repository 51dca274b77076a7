// cuBLASLt's descriptors work without a GPU, and stay real. These stand in for the rest.

#include "backend/cuda/runtime/cublaslt.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "cuda_shim/controls.h"
#include "cuda_shim/memory.h"
#include "cuda_shim/product.h"
#include "cuda_shim/streams.h"

namespace dew::cuda {
namespace shim {
namespace {

constexpr uint32_t kWorkspaceAlignment = 256;
constexpr uint32_t kWidestAccess = 16;

/// The most demanding algorithm that the heuristic's caller allowed.
struct Algorithm {
  uint64_t fingerprint;
  uint64_t workspace_bytes;
  std::array<uint32_t, 4> alignments;  // of A, B, C and D
  uint32_t bias_alignment;
  uint32_t gelu_input_alignment;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

template <class T>
T preferred(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name) {
  T value{};
  size_t written = 0;
  if (cublasLtMatmulPreferenceGetAttribute(preference, name, &value, sizeof value, &written) != 0) {
    fault("cuBLASLt cannot read preference {}", static_cast<int>(name));
  }
  return value;
}

uint32_t alignment_of(const void* start, uint32_t most) {
  return uint32_t{1} << std::countr_zero(reinterpret_cast<uintptr_t>(start) | most);
}

void check_memory(const void* start, size_t bytes, uint32_t alignment, std::string_view name) {
  require_device(start, bytes, name);
  if (alignment_of(start, alignment) < alignment)
    fault("{} is misaligned: it needs {} bytes", name, alignment);
}

void check_operands(const Product& product, const ProductOperands& operands, const Algorithm& algorithm) {
  check_memory(operands.a, product.a.extent_bytes(), algorithm.alignments[0], "a product's A");
  check_memory(operands.b, product.b.extent_bytes(), algorithm.alignments[1], "a product's B");
  check_memory(operands.d, product.d.extent_bytes(), algorithm.alignments[3], "a product's D");
  if (operands.beta != 0) {
    check_memory(operands.c, product.c.extent_bytes(), algorithm.alignments[2], "a product's C");
  }
  if (product.has_bias()) {
    const int64_t elements = (product.d.batches - 1) * product.bias_stride + product.d.rows;
    check_memory(product.bias, elements * product.d.element_bytes(), algorithm.bias_alignment, "a bias");
  }
  if (product.keeps_gelu_input()) {
    const int64_t elements = (product.d.cols - 1) * product.gelu_input_leading + product.d.rows;
    check_memory(product.gelu_input, elements * product.d.element_bytes(), algorithm.gelu_input_alignment,
                 "GELU's input");
  }
  if (operands.c == operands.d && product.c != product.d) fault("a product in place has two layouts");
  if (operands.a == operands.d || operands.b == operands.d) fault("a product overwrites one of its factors");
}

cublasStatus_t create_handle(cublasLtHandle_t* handle) {
  forbid_during_capture("cublasLtCreate");
  *handle = reinterpret_cast<cublasLtHandle_t>(new char);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy_handle(cublasLtHandle_t handle) {
  synchronize_device();
  delete reinterpret_cast<char*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t find_algorithm(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                              cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference, int wanted,
                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  *found = 0;
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (wanted <= 0) return CUBLAS_STATUS_INVALID_VALUE;
  const Product product(operation, Layout(a), Layout(b), Layout(c), Layout(d));
  if (!product.is_supported()) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (product.epilogue != CUBLASLT_EPILOGUE_DEFAULT && !settings.offers_epilogues) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const Algorithm algorithm{
      .fingerprint = product.fingerprint(),
      .workspace_bytes = preferred<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES),
      .alignments = {preferred<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                     preferred<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                     preferred<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                     preferred<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)},
      .bias_alignment = alignment_of(product.bias, kWidestAccess),
      .gelu_input_alignment = alignment_of(product.gelu_input, kWidestAccess)};
  *results = {.workspaceSize = algorithm.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS, .wavesCount = 1};
  std::memcpy(&results->algo, &algorithm, sizeof algorithm);
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

/// Only both ends, since a workspace takes megabytes.
void spoil(std::byte* workspace, size_t bytes) {
  const size_t end_bytes = std::min<size_t>(bytes, 4096);
  std::fill_n(workspace, end_bytes, std::byte{0xff});
  std::fill_n(workspace + bytes - end_bytes, end_bytes, std::byte{0xff});
}

cublasStatus_t queue_product(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha,
                             const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                             cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                             cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                             const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                             cudaStream_t stream) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (chosen == nullptr) fault("a product without an algorithm would search for one at each call");
  Algorithm algorithm;
  std::memcpy(&algorithm, chosen, sizeof algorithm);
  const Product product(operation, Layout(a_layout), Layout(b_layout), Layout(c_layout), Layout(d_layout));
  if (algorithm.fingerprint != product.fingerprint()) fault("an algorithm was chosen for another product");
  if (product.epilogue != CUBLASLT_EPILOGUE_DEFAULT && !settings.runs_epilogues)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  if (workspace_bytes < algorithm.workspace_bytes) return CUBLAS_STATUS_INVALID_VALUE;
  if (workspace_bytes > 0) check_memory(workspace, workspace_bytes, kWorkspaceAlignment, "a workspace");
  const ProductOperands operands{
      *static_cast<const float*>(alpha), *static_cast<const float*>(beta), a, b, c, d};
  check_operands(product, operands, algorithm);
  ++counters.launches;
  queue(stream, [=] {
    open_all_device_memory();
    spoil(static_cast<std::byte*>(workspace), workspace_bytes);
    multiply(product, operands);
    if (product.epilogue != CUBLASLT_EPILOGUE_DEFAULT) ++counters.epilogues;
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace
}  // namespace shim

const CublasLt& cublaslt() {
  static const CublasLt kFunctions{.create = shim::create_handle,
                                   .destroy = shim::destroy_handle,
                                   .status_string = cublasLtGetStatusString,
                                   .create_matmul = cublasLtMatmulDescCreate,
                                   .destroy_matmul = cublasLtMatmulDescDestroy,
                                   .set_matmul = cublasLtMatmulDescSetAttribute,
                                   .create_layout = cublasLtMatrixLayoutCreate,
                                   .destroy_layout = cublasLtMatrixLayoutDestroy,
                                   .set_layout = cublasLtMatrixLayoutSetAttribute,
                                   .create_preference = cublasLtMatmulPreferenceCreate,
                                   .destroy_preference = cublasLtMatmulPreferenceDestroy,
                                   .set_preference = cublasLtMatmulPreferenceSetAttribute,
                                   .heuristic = shim::find_algorithm,
                                   .matmul = shim::queue_product};
  return kFunctions;
}

}  // namespace dew::cuda
