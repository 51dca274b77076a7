// Loops of x86's bf16 and int8 dot products that touch no memory, for fma_peak.cpp.
#pragma once

#include <string_view>
#include <vector>

/// A loop for one thread, which returns how many multiplications and additions it did.
struct Loop {
  std::string_view arithmetic;
  std::string_view instructions;
  double (*run)();
};

/// Those that this process may run.
std::vector<Loop> dot_product_loops();
