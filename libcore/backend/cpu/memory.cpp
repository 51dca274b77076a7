#include "backend/cpu/memory.h"

#include <hwy/base.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace dew::cpu {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

Buffer from_heap(size_t bytes) {
  constexpr std::align_val_t kAligned{kAlignment};
  auto* data = static_cast<std::byte*>(::operator new(bytes, kAligned));
  std::memset(data, 0, bytes);
  return {data, [](std::byte* block) { ::operator delete(block, kAligned); }};
}

Buffer from_huge_pages(size_t bytes) {
  size_t room = bytes + kHugePage;  // so that the buffer can start where a huge page does
  const size_t mapped = room;
  void* mapping = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  void* data = mapping;
  std::align(kHugePage, bytes, data, room);
  madvise(data, bytes, MADV_HUGEPAGE);  // only a hint: small pages work too
  return {static_cast<std::byte*>(data), [=](std::byte*) { munmap(mapping, mapped); }};
}

}  // namespace

Buffer allocate_zeros(int64_t bytes) {
  // AddressSanitizer sees overruns of the heap only.
  return HWY_IS_ASAN || bytes < kHugePage / 2 ? from_heap(bytes) : from_huge_pages(bytes);
}

int64_t second_level_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
#else
  return 0;
#endif
}

}  // namespace dew::cpu
