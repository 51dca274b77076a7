#pragma once

#include <cstdint>

namespace dew {

class Settings;

struct Schedule {
  enum class Kind : uint8_t { wsd, cosine, linear, constant };
  Kind kind = Kind::wsd;
  int64_t warmup = 10;
  double decay = 0.5;
  double final_ratio = 0.02;

  /// The learning rate of `step` (from 1) in a run of `steps`, over the peak rate. The warm-up's last step is
  /// at the peak, and the run's last step at final_ratio.
  double scale_at(int64_t step, int64_t steps) const;
};

Schedule read_schedule(Settings& settings);

}  // namespace dew
