#pragma once

// The host emulation of backend/cuda/hopper/wgmma.cuh, which includes this file and says what each one does.

#include <vector_types.h>

#include <cstdint>

#include "cuda_shim/fault.h"

namespace dew::cuda::shim {

/// A product's sums hold NaN from its start to its finish, and it reads shared memory only then. That shows
/// up a missing wait, and a tile that is fetched again too soon.
void start_product(float* upper, float* lower, uint4 a, uint64_t b, bool n_major, bool adds, Site site);
void start_product(float* upper, float* lower, uint64_t a, uint64_t b, bool n_major, bool adds, Site site);
void commit_products();
void finish_products(int pending);

/// For a thread that exits.
void check_products_finished();

}  // namespace dew::cuda::shim

namespace dew::cuda::ptx {

enum class Major : uint8_t;

template <Major kMajor, class Left>
void start_product(float* upper, float* lower, Left a, uint64_t b, bool adds, shim::Site site = {}) {
  shim::start_product(upper, lower, a, b, static_cast<bool>(kMajor), adds, site);
}

using shim::commit_products;

template <int kPending>
void finish_products() {
  shim::finish_products(kPending);
}

inline void open_products() {}
inline void show_to_products() {}
void pin(auto& /*value*/) {}

}  // namespace dew::cuda::ptx
