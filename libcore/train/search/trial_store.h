#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/file/file.h"
#include "train/config/sweep.h"

namespace dew {

struct Trial {
  enum class State : uint8_t { open, finished, pruned, failed };

  int64_t number = 0;
  Sweep::Point point;
  State state = State::open;
  std::vector<double> costs;  // at each rung that it has reached, and then at its end; lower is better
  std::string reason;         // why it failed
};

inline Path trial_folder(const Path& search, int64_t number) {
  return search / std::to_string(number);
}

/// The trials of a search, in a folder that any number of workers share. A worker holds its trial by a file
/// lock, which the system frees when the worker dies.
class TrialStore {
 public:
  /// `identity` stands for all that decides the trials' results. A folder of another search is refused.
  TrialStore(const Path& folder, const Sweep& sweep, const std::string& identity);

  /// An open trial that no worker holds, or else a new one, or nothing. It lets go of the one before.
  std::optional<Trial> claim();
  /// Only for the trial that is claimed.
  void save(const Trial& trial) const;
  /// Reads each anew, in order.
  std::vector<Trial> all() const;

 private:
  Path record_of(int64_t number) const;
  File lock_store() const;
  bool try_claim(int64_t number);
  Sweep::Point propose(const std::vector<Trial>& trials) const;

  Path records_;
  const Sweep& sweep_;
  std::optional<File> claim_;
};

/// Those with a result, best first: by how far they got, and then by their last cost.
std::vector<Trial> ranked_trials(std::vector<Trial> trials);

}  // namespace dew
