#include "infer/generate/generator.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "base/stopwatch.h"

namespace dew {
namespace {

/// Bounds the finished samples that wait behind a long one, per concurrent sequence.
constexpr int64_t kBacklog = 16;
/// The maximum prefill tokens in a step that also decodes. More would stall the running samples.
constexpr int64_t kPrefillBesideDecoding = 128;
/// An extent starts with room for this much output, and grows with the sample.
constexpr int64_t kMinHeadroom = 128;

}  // namespace

Generator::Generator(LanguageModel& model, const GeneratorLimits& limits)
    : model_(model),
      limits_(limits),
      decoder_(model, limits.sequences, /*has_rings=*/true),
      cache_(decoder_,
             std::min(limits.cache_tokens.value_or(decoder_.max_slots() / 4), decoder_.max_slots())),
      choosers_(thread_count()) {}

void Generator::submit(Request request, std::string_view name) {
  const int64_t length = request.length_within(model_.config.context);
  decoder_.check_room(length, name);
  if (limits_.cache_tokens && length > *limits_.cache_tokens) {
    throw DataError("{}: with its output it needs a cache of {} tokens, but --cache-tokens is {}; raise that",
                    name, length, *limits_.cache_tokens);
  }
  queue_.push_back(std::make_shared<const Request>(std::move(request)));
  start_samples();
}

bool Generator::has_room() const {
  return unfinished_ < limits_.sequences && std::ssize(jobs_) < kBacklog * limits_.sequences;
}

void Generator::start_samples() {
  while (!queue_.empty() && has_room()) {
    jobs_.push_back({Sequence(model_, queue_.front(), next_sample_)});
    ++unfinished_;
    if (++next_sample_ < queue_.front()->count) continue;
    queue_.pop_front();
    next_sample_ = 0;
  }
}

void Generator::step(const Listener& listener) {
  if (unfinished_ > 0) run_pass();
  report(listener);
  start_samples();
}

void Generator::cancel() {
  for (const Job& job : jobs_) {
    if (job.extent != nullptr) cache_.close(*job.extent);
  }
  jobs_.clear();
  queue_.clear();
  next_sample_ = unfinished_ = 0;
}

/// False while there is no room, or while another job of the pass is about to compute a shared prefix.
bool Generator::open_extent(Job& job, const Pass& pass) {
  const std::span<const TokenId> window = job.sequence.window();
  const std::span<const TokenId> shareable = window.first(window.size() - 1);  // the last gives the logits
  const int64_t worth_waiting = cache_.known_prefix(shareable) + SequenceCache::kMinShared;
  for (const Job* other : pass.jobs) {
    if (shared_length(other->sequence.window(), shareable) >= worth_waiting) return false;
  }
  const int64_t drawn = std::ssize(job.sequence.completion().ids);
  const int64_t size = std::ssize(window) + std::max(kMinHeadroom, drawn);
  job.extent = cache_.open(shareable, std::min(size, job.sequence.longest_window()));
  if (job.extent == nullptr) return false;
  job.is_decoding = drawn > 0 && job.extent->ids.size() == shareable.size();
  if (drawn == 0) stats_.reused_tokens += std::ssize(job.extent->ids);
  return true;
}

Generator::Pass Generator::plan_pass() {
  Pass pass;
  const int64_t max_prefilled =
      std::ranges::any_of(jobs_, &Job::is_decoding) ? kPrefillBesideDecoding : Decoder::kChunkRows;
  bool admitting = true;  // first come, first served, so none starves
  for (Job& job : jobs_) {
    if (job.sequence.finished()) continue;
    if (job.extent == nullptr) {
      admitting = admitting && pass.prefilled < max_prefilled && open_extent(job, pass);
      if (!admitting) continue;
    }
    const int64_t position = std::ssize(job.extent->ids);
    const std::span<const TokenId> missing = job.sequence.window().subspan(position);
    const int64_t count = job.is_decoding ? 1 : std::min(std::ssize(missing), max_prefilled - pass.prefilled);
    if (count == 0) continue;
    pass.jobs.push_back(&job);
    pass.feeds.push_back({.start = job.extent->start,
                          .position = position,
                          .ids = missing.first(count),
                          .outputs = count == std::ssize(missing) ? 1 : 0,
                          .ring_start = job.extent->ring_start,
                          .later = std::ssize(missing) - count});
    (job.is_decoding ? pass.decoded : pass.prefilled) += count;
  }
  return pass;
}

void Generator::run_pass() {
  const Stopwatch clock;
  const Pass pass = plan_pass();
  cache_.reserve();
  decoder_.run(pass.feeds);
  std::vector<Job*> drawing;
  for (size_t index = 0; index < pass.jobs.size(); ++index) {
    std::ranges::copy(pass.feeds[index].ids, std::back_inserter(pass.jobs[index]->extent->ids));
    if (pass.feeds[index].outputs > 0) drawing.push_back(pass.jobs[index]);
  }
  parallel_for(std::ssize(drawing), [&](int64_t index) {
    drawing[index]->sequence.extend(decoder_.logits(index), choosers_[thread_index()]);
  });
  for (Job* job : drawing) settle(*job);

  const double seconds_each = clock.seconds() / static_cast<double>(pass.prefilled + pass.decoded);
  const auto add = [&](GeneratorStats::Phase& phase, int64_t tokens) {
    phase.tokens += tokens;
    phase.seconds += seconds_each * static_cast<double>(tokens);
  };
  add(stats_.prefill, pass.prefilled);
  add(stats_.decode, pass.decoded);
}

/// After sampling a token. A job whose window has moved, or has outgrown its extent or its RoPE frequencies,
/// closes it and opens another in the next pass. The cache still knows its ids, so only overwritten slots are
/// recomputed.
void Generator::settle(Job& job) {
  const int64_t length = std::ssize(job.sequence.window());
  job.is_decoding = !job.sequence.finished() && length == std::ssize(job.extent->ids) + 1 &&
                    length <= job.extent->size && model_.config.is_long(length) == job.extent->is_long;
  if (job.is_decoding) return;
  cache_.close(*std::exchange(job.extent, nullptr));
  if (job.sequence.finished()) --unfinished_;
}

void Generator::report(const Listener& listener) {
  for (; !jobs_.empty(); jobs_.pop_front()) {
    Sequence& first = jobs_.front().sequence;
    if (const std::string_view text = first.take_text(); !text.empty()) listener.on_text(text);
    if (!first.finished()) return;
    listener.on_completion(first.completion());
  }
}

GeneratorStats Generator::stats() const {
  GeneratorStats stats = stats_;
  stats.cache_tokens = decoder_.slots().full;
  stats.cache_bytes = decoder_.bytes_of(decoder_.slots());
  return stats;
}

std::vector<Completion> complete(LanguageModel& model, std::vector<Request> requests,
                                 const GeneratorLimits& limits, FunctionRef<void()> between_steps) {
  Generator generator(model, limits);
  for (Request& request : requests) generator.submit(std::move(request));
  std::vector<Completion> completions;
  const auto on_text = [](std::string_view /*text*/) {};
  const auto on_completion = [&](const Completion& completion) { completions.push_back(completion); };
  while (!generator.is_idle()) {
    generator.step({on_text, on_completion});
    if (!generator.is_idle()) between_steps();
  }
  return completions;
}

}  // namespace dew
