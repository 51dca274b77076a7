#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "backend/cuda/attention/flash_check.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/hopper/attention.h"
#include "cuda_shim/controls.h"
#include "support/catch.h"

namespace dew::test {
namespace {

TEST_CASE("uploads larger than the pinned ring arrive whole and in order") {
  const std::unique_ptr<Backend> backend = make_cuda_backend();
  std::vector<uint64_t> sent(2'500'001);
  const Buffer buffer = backend->allocate(std::ssize(std::as_bytes(std::span(sent))));
  std::iota(sent.begin(), sent.end(), 0);
  backend->upload(buffer.get(), std::as_bytes(std::span(sent)));
  for (size_t index = 0; index < 20; ++index) {
    sent[index % 7] = 1000 + index;
    backend->upload(buffer.get(), std::as_bytes(std::span(sent).first(1 + index % 7)));
  }
  std::vector<uint64_t> received(sent.size());
  backend->download(std::as_writable_bytes(std::span(received)), buffer.get());
  CHECK((received == sent));
}

TEST_CASE("running out of GPU memory is a clear error that leaves the GPU usable") {
  const std::unique_ptr<Backend> backend = make_cuda_backend();
  CHECK_THROWS_WITH(backend->allocate(2 * backend->traits().memory_bytes), contains("out of memory"));

  const Buffer buffer = backend->allocate(sizeof(float));
  backend->prepare({op::Fill{.out = {buffer.get(), DType::f32, 1, 1}, .value = 3}}, nullptr)->run();
  float value = 0;
  backend->download(std::as_writable_bytes(std::span(&value, 1)), buffer.get());
  CHECK(value == 3);
}

TEST_CASE("a GPU past the last is refused by number") {
  CHECK(!cuda_obstacle(0));
  CHECK_THROWS_WITH(make_cuda_backend({.device = 1}), contains("no GPU 1"));
}

TEST_CASE("general attention's workspace is bounded for long sequences and large batches") {
  const CudaOptions options{.flash = false};
  const std::unique_ptr<Backend> backend = make_cuda_backend(options);
  const op::Heads heads{.query = 32, .kv = 4, .dim = 96};
  for (const int64_t length : {128, 1024, 32768}) {
    const Tensor qkv{.dtype = DType::bf16, .rows = 512 * length, .cols = heads.packed_width()};
    CHECK(backend->workspace_bytes(op::AttentionBackward{.qkv = qkv, .heads = heads, .length = length}) <
          options.attention_bytes * 5 / 4);
  }
}

struct GeluResult {
  std::vector<uint16_t> values;
  int64_t epilogues = 0;
};

/// Of a bf16 product with a bias and GELU, which is run, captured and replayed.
GeluResult gelu_product_with(const cuda::shim::Settings& changed) {
  constexpr int64_t kSide = 16;
  const cuda::shim::Settings usual = std::exchange(cuda::shim::settings, changed);
  const std::unique_ptr<Backend> backend = make_cuda_backend();
  GeluResult result{.values = std::vector<uint16_t>(kSide * kSide)};
  for (size_t index = 0; index < result.values.size(); ++index)
    result.values[index] = to_bf16(static_cast<float>(index % 7) / 8 - 0.4F);
  const Buffer x = backend->allocate(2 * kSide * kSide);
  const Buffer out = backend->allocate(2 * kSide * kSide);
  const Buffer workspace = backend->allocate(1 << 16);
  backend->upload(x.get(), std::as_bytes(std::span(result.values)));
  const Tensor square{x.get(), DType::bf16, kSide, kSide};
  const op::Matmul product{.a = square,
                           .b = square,
                           .bias = {x.get(), DType::bf16, 1, kSide},
                           .out = {out.get(), DType::bf16, kSide, kSide},
                           .transpose_b = true,
                           .activation = op::Activation::gelu};
  const int64_t before = cuda::shim::counters.epilogues;
  const std::unique_ptr<Program> program = backend->prepare({product}, workspace.get());
  for (int replay = 0; replay < 3; ++replay) program->run();
  backend->download(std::as_writable_bytes(std::span(result.values)), out.get());
  result.epilogues = cuda::shim::counters.epilogues - before;
  cuda::shim::settings = usual;
  return result;
}

TEST_CASE("a product that cuBLASLt refuses to run as it offered goes on without its epilogue") {
  const GeluResult refused = gelu_product_with({.runs_epilogues = false});
  CHECK(refused.epilogues == 0);
  CHECK(refused.values == gelu_product_with({.offers_epilogues = false}).values);
  CHECK(gelu_product_with({}).epilogues == 3);
}

TEST_CASE("only Hopper and later cards have GELU as an epilogue") {
  // The epilogue rounds once, where a kernel of its own rounds the product first.
  const std::vector<uint16_t> unfused = gelu_product_with({.offers_epilogues = false}).values;
  CHECK(gelu_product_with({.compute_major = 8}).values == unfused);
  CHECK(gelu_product_with({.compute_major = 9}).values != unfused);
}

TEST_CASE("working flash kernels pass the start-up check") {
  cuda::Stream stream;
  const cuda::Multiplier multiplier(stream, cuda::kHopper);
  const cuda::GeneralAttention general(multiplier, CudaOptions{}.attention_bytes);
  for (const cuda::FlashVariant variant : {cuda::FlashVariant{.dim = 64},
                                           {.dim = 64, .causal = false, .bounded = true},
                                           {.dim = 128, .bounded = true}}) {
    for (const cuda::flash::Kernels& kernels : {cuda::flash::kKernels, cuda::hopper::kFlashKernels})
      CHECK(cuda::flash_fault(kernels, variant, general, stream).value_or("none") == "none");
  }
}

}  // namespace
}  // namespace dew::test
