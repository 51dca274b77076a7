#include "train/search/trial_store.h"

#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <tuple>

#include "base/error.h"
#include "checkpoint/run_folder.h"
#include "io/file/atomic.h"
#include "train/search/tpe.h"

namespace dew {
namespace {

constexpr auto kSearchFormat = "dew-search";
constexpr int kSearchVersion = 1;
constexpr std::array kStateNames = {"open", "finished", "pruned", "failed"};

/// False where another process holds it.
bool take_lock(const File& file, int flags) {
  while (flock(file.descriptor(), LOCK_EX | flags) != 0) {
    if (errno == EWOULDBLOCK) return false;
    if (errno != EINTR) throw_file_error(file.name(), "lock");
  }
  return true;
}

Trial read_trial(const Path& file, int64_t number, const std::vector<int64_t>& choice_counts) {
  const Json record = read_json_file(file);
  try {
    const auto* state = std::ranges::find(kStateNames, record.at("state").get<std::string>());
    Trial trial{number, record.at("point"), static_cast<Trial::State>(state - kStateNames.begin()),
                record.at("costs"), record.at("reason")};
    const auto fits = [](double coordinate, int64_t count) {
      return coordinate >= 0 && coordinate < static_cast<double>(std::max<int64_t>(count, 1));
    };
    if (state != kStateNames.end() && std::ranges::equal(trial.point, choice_counts, fits)) return trial;
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): reported below
  }
  throw DataError("{}: is not a trial of this search; restore it, or give a new folder", file.string());
}

}  // namespace

TrialStore::TrialStore(const Path& folder, const Sweep& sweep, const std::string& identity)
    : records_(folder / ".search"), sweep_(sweep) {
  // In this order, since another worker may be starting the search.
  if ((RunFolder(folder).holds_run() || exists(trial_folder(folder, 0))) && !exists(records_))
    throw DataError("{}: holds runs that are no search's; give a new folder", folder.string());
  create_directories(records_);
  const File lock = lock_store();
  const Json wanted = {{"format", kSearchFormat}, {"version", kSearchVersion}, {"identity", identity}};
  const Path file = records_ / "search.json";
  if (exists(file) && read_json_file(file) == wanted) return;
  // A search whose every trial was refused has no results that a corrected config could be mixed up with.
  for (int64_t number = 0; exists(record_of(number)); ++number) {
    if (exists(trial_folder(folder, number)) || !try_claim(number))
      throw UsageError("{}: holds a search with another config or dataset; give a new folder",
                       folder.string());
  }
  claim_.reset();
  for (int64_t number = 0; std::filesystem::remove(record_of(number));) ++number;
  write_file_atomically(file, to_document(wanted));
}

Path TrialStore::record_of(int64_t number) const {
  return records_ / fmt::format("{}.json", number);
}

File TrialStore::lock_store() const {
  File lock = File::open_to_append(records_ / "search.lock");
  take_lock(lock, 0);
  return lock;
}

bool TrialStore::try_claim(int64_t number) {
  claim_ = File::open_to_append(records_ / fmt::format("{}.lock", number));
  if (!take_lock(*claim_, LOCK_NB)) claim_.reset();
  return claim_.has_value();
}

std::vector<Trial> TrialStore::all() const {
  std::vector<Trial> trials;
  for (Path file; exists(file = record_of(std::ssize(trials)));)
    trials.push_back(read_trial(file, std::ssize(trials), sweep_.choice_counts()));
  return trials;
}

void TrialStore::save(const Trial& trial) const {
  write_file_atomically(record_of(trial.number),
                        to_document({{"state", kStateNames.at(static_cast<size_t>(trial.state))},
                                     {"settings", sweep_.values_at(trial.point)},
                                     {"point", trial.point},
                                     {"costs", trial.costs},
                                     {"reason", trial.reason}}));
}

std::optional<Trial> TrialStore::claim() {
  claim_.reset();
  const File lock = lock_store();
  const std::vector<Trial> trials = all();
  for (const Trial& trial : trials) {
    if (trial.state != Trial::State::open || !try_claim(trial.number)) continue;
    // Its worker may have ended it since it was read.
    Trial now = read_trial(record_of(trial.number), trial.number, sweep_.choice_counts());
    if (now.state == Trial::State::open) return now;
  }
  claim_.reset();
  if (std::ssize(trials) >= sweep_.trials() || !try_claim(std::ssize(trials))) return std::nullopt;
  Trial trial{.number = std::ssize(trials), .point = propose(trials)};
  save(trial);
  return trial;
}

Sweep::Point TrialStore::propose(const std::vector<Trial>& trials) const {
  if (!sweep_.uses_tpe()) return sweep_.point_of(std::ssize(trials));
  std::vector<Sweep::Point> ranked;
  std::vector<Sweep::Point> running;
  for (const Trial& trial : ranked_trials(trials)) ranked.push_back(trial.point);
  for (const Trial& trial : trials) {
    if (trial.state == Trial::State::open) running.push_back(trial.point);
  }
  return propose_by_tpe(sweep_.choice_counts(), ranked, running,
                        Random(sweep_.seed()).fork("tpe").fork(trials.size()));
}

std::vector<Trial> ranked_trials(std::vector<Trial> trials) {
  std::erase_if(trials, [](const Trial& trial) { return trial.state == Trial::State::open; });
  std::ranges::stable_sort(trials, {}, [](const Trial& trial) {
    const int64_t rungs = trial.state == Trial::State::pruned ? std::ssize(trial.costs) : 0;
    return std::tuple(trial.state, -rungs, trial.costs.empty() ? 0 : trial.costs.back());
  });
  return trials;
}

}  // namespace dew
