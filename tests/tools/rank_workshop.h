#pragma once

#include <fmt/format.h>

#include <cmath>

#include "tools/training_workshop.h"

namespace dew::test {

/// The same folder, for jobs of several ranks.
class RankWorkshop : public TrainingWorkshop {
 public:
  RankWorkshop() {
    // Each rank leaves its process id behind, for a test to signal.
    write("rank", "#!/bin/sh\necho $$ >pid.$OMPI_COMM_WORLD_RANK\nexec \"$@\"\n");
    must_run("chmod +x rank");
  }

  /// At Muon's default rate, heads as small as these magnify a difference in rounding some thousand times in
  /// 20 steps.
  static constexpr auto kSteady = " --set optimizer.lr=0.003 ";

  /// What starts a command on that many ranks, which stay on this host and off its networks.
  static std::string on(int ranks) {
    return fmt::format(
        "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader "
        "OMPI_MCA_odls_base_sigkill_timeout=0 TMPDIR=$PWD mpirun --quiet --oversubscribe --bind-to none -n "
        "{} ./rank ",
        ranks);
  }

  /// Starts a job, and sends one rank the signal once `condition` holds. The status is 9 if any outlives the
  /// job.
  Outcome signal_rank(const std::string& job, const std::string& condition, const std::string& signal,
                      int rank) const {
    return run(
        fmt::format("{} & job=$!; until {}; do kill -0 $job || exit 8; sleep 0.005; done; kill -{} $(cat "
                    "pid.{}); wait $job; "
                    "status=$?; for try in {{1..100}}; do ps -o stat= -p $(cat pid.* | paste -sd,) | grep "
                    "-qv Z || exit $status; "
                    "sleep 0.05; done; exit 9",
                    job, condition, signal, rank));
  }

  /// Within `most`, as a share of the first run's figures.
  void check_close(const std::string& first, const std::string& second, double most = 1e-4) const {
    for (const auto& [split, key] : {std::pair{"train", "loss"}, {"train", "grad_norm"}, {"val", "loss"}}) {
      const std::map<int64_t, double> expected = logged(first, split, key);
      const std::map<int64_t, double> found = logged(second, split, key);
      REQUIRE(!expected.empty());
      REQUIRE(found.size() == expected.size());
      for (const auto& [step, value] : expected) {
        INFO(second << ": " << split << " " << key << " at step " << step);
        CHECK(std::abs(found.at(step) - value) <= most * value);
      }
    }
    CHECK(logged(first, "train", "tokens") == logged(second, "train", "tokens"));
    CHECK(logged(first, "val", "targets") == logged(second, "val", "targets"));
  }
};

}  // namespace dew::test
