#include "backend/cuda/product.h"

#include <bit>
#include <utility>

#include "backend/cuda/runtime/cublaslt.h"
#include "base/error.h"

// cuBLASLt's epilogues need column-major matrices. A row-major matrix is its own transpose in column-major
// order, so the library is asked for out^T = b^T a^T: its A is our b, and its B is our a.
namespace dew::cuda {
namespace {

/// What NVIDIA recommends for Hopper.
constexpr uint64_t kWorkspaceBytes = 32 << 20;

void check_cublas(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw DataError("cuBLASLt cannot {}: {}", action, cublaslt().status_string(status));
}

bool is_refusal(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE;
}

/// `Value` must be the type that the library documents for the attribute.
template <class Value, class Setter, class Handle, class Attribute>
void set(Setter setter, const Handle& handle, Attribute attribute, std::type_identity_t<Value> value) {
  check_cublas(setter(handle.get(), attribute, static_cast<const void*>(&value), sizeof value),
               "describe a product");
}

Owned<cublasLtMatrixLayout_t> describe_layout(const Matrices& matrices, int64_t batch) {
  const CublasLt& library = cublaslt();
  cublasLtMatrixLayout_t created = nullptr;
  check_cublas(library.create_layout(&created, matrices.dtype == DType::f32 ? CUDA_R_32F : CUDA_R_16BF,
                                     matrices.cols, matrices.rows, matrices.row_stride),
               "describe a matrix");
  Owned<cublasLtMatrixLayout_t> layout(created, library.destroy_layout);
  if (batch > 1) {
    set<int32_t>(library.set_layout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
    set<int64_t>(library.set_layout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                 matrices.batch_stride);
  }
  return layout;
}

cublasLtEpilogue_t epilogue_of(const Product& product) {
  const bool bias = product.bias != nullptr;
  if (product.pre_activation != nullptr)
    return bias ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
  switch (product.activation) {
    case op::Activation::gelu: return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    case op::Activation::relu: return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    default: return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

Owned<cublasLtMatmulDesc_t> describe_operation(const Product& product) {
  const CublasLt& library = cublaslt();
  cublasLtMatmulDesc_t created = nullptr;
  // Unlike the _FAST_ compute types, this one never rounds f32 operands to TF32.
  check_cublas(library.create_matmul(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describe a product");
  Owned<cublasLtMatmulDesc_t> operation(created, library.destroy_matmul);
  const auto setter = library.set_matmul;
  set<int32_t>(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA,
               product.b.transpose ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB,
               product.a.transpose ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<uint32_t>(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(product));
  if (product.bias != nullptr)
    set<const void*>(setter, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
  if (product.pre_activation != nullptr) {
    set<void*>(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, product.pre_activation);
    set<int64_t>(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, product.out.row_stride);
  }
  return operation;
}

/// The largest power of two, up to 256, that divides the address of every row.
uint32_t alignment_of(const void* data, const Matrices& layout) {
  const auto strides =
      static_cast<uintptr_t>((layout.row_stride | layout.batch_stride) * size_of(layout.dtype));
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(data) | strides | uintptr_t{256});
}

/// With no addend, beta is 0 and the library does not read this.
const void* addend_of(const Product& product) {
  return product.addend != nullptr ? product.addend : product.out.data;
}

Owned<cublasLtMatmulPreference_t> describe_preference(const Product& product) {
  const CublasLt& library = cublaslt();
  cublasLtMatmulPreference_t created = nullptr;
  check_cublas(library.create_preference(&created), "describe a product");
  Owned<cublasLtMatmulPreference_t> preference(created, library.destroy_preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, uint32_t value) {
    set<uint32_t>(library.set_preference, preference, attribute, value);
  };
  set<uint64_t>(library.set_preference, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                kWorkspaceBytes);
  // Where a sum is split, its parts stay in f32 and are added in a pass of their own.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(product.b.data, product.b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(product.a.data, product.a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(addend_of(product), product.out));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(product.out.data, product.out));
  return preference;
}

[[noreturn]] void throw_unsupported(const Product& product) {
  throw DataError("cuBLASLt has no algorithm for {} products of {} [{}, {}] and [{}, {}] into {} [{}, {}]",
                  product.batch, name_of(product.a.dtype), product.a.rows, product.a.cols, product.b.rows,
                  product.b.cols, name_of(product.out.dtype), product.out.rows, product.out.cols);
}

struct Descriptors {
  explicit Descriptors(const Product& product)
      : operation(describe_operation(product)),
        a(describe_layout(product.a, product.batch)),
        b(describe_layout(product.b, product.batch)),
        out(describe_layout(product.out, product.batch)),
        apart(addend_of(product) == product.out.data ? nullptr
                                                     : describe_layout(product.out, product.batch)) {}

  /// Not every algorithm can read its addend from another matrix. The heuristic sees no addresses, and the
  /// manual marks a product in place by one layout for both, so any other gets two.
  cublasLtMatrixLayout_t addend() const { return apart ? apart.get() : out.get(); }

  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> a, b, out, apart;
};

}  // namespace

Multiplier::Multiplier(const Stream& stream, int compute_capability)
    : compute_capability_(compute_capability), workspace_(stream.allocate(kWorkspaceBytes)) {
  cublasLtHandle_t handle = nullptr;
  check_cublas(cublaslt().create(&handle), "start");
  handle_ = {handle, cublaslt().destroy};
}

Multiplier::Attempt Multiplier::choose_algorithm(const Product& product) const {
  const auto described = std::make_shared<const Descriptors>(product);
  // The library's first choice, which unlike a choice by timing is the same on every run.
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  const cublasStatus_t status = cublaslt().heuristic(
      handle_.get(), described->operation.get(), described->b.get(), described->a.get(), described->addend(),
      described->out.get(), describe_preference(product).get(), 1, &choice, &found);
  if (is_refusal(status)) return nullptr;
  check_cublas(status, "choose an algorithm");
  if (found == 0 || choice.state != CUBLAS_STATUS_SUCCESS) return nullptr;

  return [this, product, described, algorithm = choice.algo](const Context& context) {
    const float beta = product.addend != nullptr ? product.beta : 0;
    const cublasStatus_t queued = cublaslt().matmul(
        handle_.get(), described->operation.get(), &product.alpha, product.b.data, described->b.get(),
        product.a.data, described->a.get(), &beta, addend_of(product), described->addend(), product.out.data,
        described->out.get(), &algorithm, workspace_.get(), kWorkspaceBytes, context.stream);
    if (is_refusal(queued)) return false;
    check_cublas(queued, "multiply");
    return true;
  };
}

Task Multiplier::prepare(const Product& product) const {
  const Attempt attempt = choose_algorithm(product);
  if (!attempt) throw_unsupported(product);
  return [attempt, product](const Context& context) {
    if (!attempt(context)) throw_unsupported(product);
  };
}

Task Multiplier::prepare_or(const Product& product, std::function<Task()> unfused) const {
  const Attempt attempt = choose_algorithm(product);
  if (!attempt) return unfused();
  return [attempt, unfused = std::move(unfused), instead = Task()](const Context& context) mutable {
    if (!instead && attempt(context)) return;
    if (!instead) instead = unfused();
    instead(context);
  };
}

}  // namespace dew::cuda
