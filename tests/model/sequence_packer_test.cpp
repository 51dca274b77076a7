#include "model/sequence_packer.h"

#include "base/random.h"
#include "support/catch.h"

namespace dew::test {

TEST_CASE("packed examples stay inside their slots and never share a row or a vector") {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    INFO("seed " << seed);
    auto up_to = [&, draw = 0](int64_t most) mutable {
      return static_cast<int64_t>(1 + Random(seed).below(most, draw++));
    };
    const int64_t slots = up_to(40);
    const SequencePacker::Room room{up_to(3 * kSharedSlotRows), up_to(12)};
    const int64_t longest = up_to(room.rows);
    SequencePacker packer(slots, room);
    std::vector<SequencePacker::Room> ends(slots);
    int64_t examples = 0;
    int64_t used = 0;
    bool is_sound = true;
    for (;; ++examples) {
      const SequencePacker::Room example{up_to(longest), up_to(room.vectors)};
      const std::optional<SequencePacker::Place> place = packer.add(example);
      if (!place) break;
      SequencePacker::Room& end = ends.at(place->slot);
      is_sound = is_sound && place->slot <= used && place->row >= end.rows && place->vector >= end.vectors;
      end = {place->row + example.rows, place->vector + example.vectors};
      used = std::max(used, place->slot + 1);
      is_sound =
          is_sound && end.rows <= room.rows && end.vectors <= room.vectors && packer.used_slots() == used;
    }
    CHECK(is_sound);
    CHECK(used == slots);  // none is turned away while a slot is empty
    CHECK(examples >= slots);
  }
}

TEST_CASE("short examples leave little of a batch unused") {
  SequencePacker packer(32, {.rows = 64});
  int64_t rows = 0;
  for (uint64_t draw = 0;; ++draw) {
    const auto length = static_cast<int64_t>(3 + Random(1).below(20, draw));
    if (!packer.add({.rows = length})) break;
    rows += length;
  }
  CHECK(rows > 32 * 64 * 9 / 10);
}

}  // namespace dew::test
