#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/json/json.h"

namespace dew {

enum class Pooling : uint8_t { mean, last, first, max, mean_sqrt_length, weighted_mean };

/// From dew's own word for it: first, last or mean.
Pooling pooling_named(std::string_view word);

/// How sentence-transformers turns a text into a vector.
struct SentenceSettings {
  std::vector<Pooling> poolings;  // their results are concatenated
  bool normalize = false;
  std::optional<int64_t> max_tokens;           // a longer text is cut
  bool keeps_end = false;                      // truncate from the left
  std::string prompt;                          // goes before every text
  std::map<std::string, std::string> prompts;  // others, by name
  bool pools_prompt = true;
  std::optional<int64_t> dimensions;  // the final truncation of the vector
  std::string unsupported;            // a module that dew lacks, if any
};

/// From stored_hf_files(). Nothing if they configure no pooling. Throws a DataError.
std::optional<SentenceSettings> read_sentence_settings(const Json& files, const std::string& model);

/// The same from a checkpoint's whole config. An embedder that dew has tuned pools as it was trained to, and
/// gives vectors of unit length.
std::optional<SentenceSettings> sentence_settings_of(const Json& config, const std::string& model);

/// What an export has to compute: those, or else the mean, with `max_tokens` set. Refuses a module that dew
/// lacks.
SentenceSettings exported_sentence_settings(const Json& config, const std::string& model, int64_t context);

/// The files from which sentence-transformers reads them, by name. `kept` is from stored_hf_files().
Json write_sentence_settings(const SentenceSettings& settings, int64_t width, const Json& kept);

}  // namespace dew
