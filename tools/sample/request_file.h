#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "infer/generate/chat_requests.h"
#include "infer/generate/generator.h"
#include "io/documents/json_records.h"
#include "io/documents/record_reader.h"

namespace dew {

/// The records of a file of requests.
class RequestFile {
 public:
  /// JSONL alone.
  RequestFile(const std::string& path, const std::string& encoding);
  /// Any format. A pipe is JSONL, read as it arrives, unless `is_jsonl_pipe` says otherwise.
  RequestFile(const InputOptions& input, const TableOptions& table, bool is_jsonl_pipe);

  /// Whether next() would return without waiting for a writer.
  bool is_ready() { return !lines_ || lines_->is_ready(); }
  std::optional<Record> next() { return lines_ ? lines_->next() : records_.value().next(); }

 private:
  std::optional<JsonRecords> lines_;
  std::optional<RecordReader> records_;
};

/// Whether an input can be read only once.
bool is_pipe(const std::string& path);

/// What one line asks for.
struct LineJob {
  std::vector<Request> requests;
  std::function<void(const Request&, const Completion&)> print;  // called for each sample, in order
};

/// How a command answers a file.
struct FileJob {
  /// Takes a record, and the object that it holds. The lines of OpenAI's batch files do not come here.
  std::function<LineJob(const Record&, const Json&)> read;
  std::function<void()> finish = [] {};  // once all is printed, also if some lines were bad

  // For the lines of a batch.
  std::function<ChatRequests&()> chat;
  RequestSettings flags;
  std::string option_against_batch;  // one that was given, and that their format has no room for

  bool has_error_records = true;  // otherwise errors go to stderr
  GeneratorLimits limits;
  bool stats = false;
};

/// Prints JSON for each record, in order: its samples, or its error. Throws at the end if one had an error.
void answer_lines(RequestFile& lines, LanguageModel& model, const FileJob& job);

}  // namespace dew
