// The op harness checks the units' results.

#include "backend/cpu/units/units.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/unit_twins.h"
#include "support/catch.h"
#include "support/stderr.h"

namespace dew::test {

TEST_CASE("this processor's units and the twins of all others pass the start-up check") {
  for (const cpu::Bf16Unit* unit : cpu::bf16_units()) CHECK(cpu::multiplies_correctly(*unit));
  for (const cpu::Int8Unit* unit : cpu::int8_units()) CHECK(cpu::multiplies_correctly(*unit));
  for (const auto& [bf16, int8] : unit_twins()) {
    CHECK(cpu::multiplies_correctly(*bf16));
    CHECK(cpu::multiplies_correctly(*int8));
  }
}

TEST_CASE("a unit that multiplies wrongly is passed over with a warning") {
  static const cpu::Units kRight = unit_twins().front();
  const cpu::Bf16Unit forgets_sums{"forgetful",
                                   [](const cpu::Bf16Block& block) {
                                     cpu::Bf16Block changed = block;
                                     changed.adds = false;
                                     kRight.bf16->multiply(changed);
                                   },
                                   2};
  const cpu::Int8Unit overruns{"overrunning", [](const cpu::Int8Block& block) {
                                 kRight.int8->multiply(block);
                                 if (block.rows == 25) block.sums[block.rows][3] = 0;
                               }};
  cpu::Units chosen;
  const std::string said = stderr_of([&] {
    chosen = cpu::best_units({&forgets_sums, kRight.bf16}, {&overruns});
  });
  CHECK_THAT(said,
             contains("the forgetful kernel gives wrong results") && contains("the overrunning kernel"));
  CHECK(chosen.bf16 == kRight.bf16);
  CHECK(chosen.int8 == nullptr);
}

TEST_CASE("the CPU prefers bf16 only where it has a unit for it") {
  const cpu::Units twins = unit_twins().front();
  CHECK(make_cpu_backend("", twins)->traits().prefers_bf16);
  CHECK_FALSE(make_cpu_backend("", {.int8 = twins.int8})->traits().prefers_bf16);
}

}  // namespace dew::test
