#include "sample/request_file.h"

#include <deque>
#include <exception>
#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/console.h"
#include "base/error.h"
#include "base/progress.h"
#include "infer/batch/openai_response.h"
#include "io/file/opened_input.h"
#include "io/file/output.h"
#include "sample/completion_printer.h"

namespace dew {
namespace {

/// Bounds the errors that wait for their turn.
constexpr size_t kMaxWaitingLines = 1 << 16;

/// Feeds a generator from a file, and prints its results with the errors of bad lines in their places. A line
/// is read only when it can start, and is waited for only when nothing else is left to do.
class LineFeeder {
 public:
  LineFeeder(RequestFile& lines, LanguageModel& model, const FileJob& job)
      : lines_(lines),
        job_(job),
        tokenizer_(model.tokenizer),
        generator_(model, job.limits),
        openai_(model, job.chat, job.flags) {}

  void run() {
    std::optional<Progress> progress;
    if (!output::is_terminal()) progress.emplace(Progress::Task{.label = "generating", .unit = "samples"});
    const auto on_text = [](std::string_view /*text*/) {};
    const auto on_completion = [&](const Completion& completion) {
      print(completion);
      if (progress) progress->advance(1);
    };
    for (top_up(); !generator_.is_idle(); top_up()) {
      generator_.step({on_text, on_completion});
      output::flush();
    }
  }

  /// Call once every answer is printed.
  void report() const {
    if (job_.stats) print_stats(generator_.stats(), /*json=*/true);
    cut_samples_.warn();
    if (broken_file_) std::rethrow_exception(broken_file_);
    if (bad_lines_ == 0) return;
    if (is_batch_ || !job_.has_error_records)
      throw DataError("{} of {} requests failed, starting with {}", bad_lines_, lines_read_, first_fault_);
    if (bad_lines_ == 1) throw DataError("{}", first_fault_);
    throw DataError("{} (the first of {} lines with an error record)", first_fault_, bad_lines_);
  }

 private:
  /// A request whose samples are still to come, or else an error.
  struct Waiting {
    Request request;
    std::function<void(const Request&, const Completion&)> print;
    std::function<void()> print_error;
  };

  void top_up() {
    try {
      while (!ended_ && generator_.has_room()) {
        // Errors wait while they can, since a later line may show that the file is one of OpenAI's.
        if (!lines_.is_ready() || waiting_.size() >= kMaxWaitingLines) {
          if (!generator_.is_idle()) break;
          print_errors();
        }
        const std::optional<Record> line = lines_.next();
        ended_ = !line;
        if (line) submit(*line);
      }
    } catch (const DataError&) {
      ended_ = true;
      broken_file_ = std::current_exception();  // the lines before the damage still get their answers
    }
    print_errors();
  }

  void submit(const Record& line) {
    ++lines_read_;
    Json record = Json::object();
    const size_t first = waiting_.size();
    try {
      record = line.object();
      is_batch_ = is_batch_ || is_openai_request(record);
      if (is_batch_ && !job_.option_against_batch.empty()) {
        throw UsageError("{}: is a request of an OpenAI batch, whose output has no room for {}; drop that",
                         line.place, job_.option_against_batch);
      }
      LineJob job = is_batch_ ? batch_job(line, record) : job_.read(line, record);
      for (Request& request : job.requests) {
        generator_.submit(request, line.place);
        waiting_.push_back({.request = std::move(request), .print = job.print});
      }
    } catch (const Error& error) {
      for (size_t index = first; index < waiting_.size(); ++index) waiting_[index].print = nullptr;
      refuse(line, record, error.what());
    }
  }

  LineJob batch_job(const Record& line, const Json& record) {
    struct Answers {
      Record line;
      OpenAiRequest asked;
      std::vector<Completion> completions;
      std::vector<ChatMessage> replies;
    };
    const auto all = std::make_shared<Answers>(Answers{.line = line, .asked = openai_.read(line, record)});
    const auto collect = [this, all](const Request& request, const Completion& completion) {
      const OpenAiRequest& asked = all->asked;
      all->completions.push_back(completion);
      if (asked.chat) {
        all->replies.push_back(
            job_.chat().reply_of(request, completion, asked.chat->prompt.inputs, asked.chat->tool_use));
      }
      if (std::ssize(all->completions) == request.count * std::ssize(asked.requests))
        output::line("{}", openai_response(all->line, asked, tokenizer_, all->completions, all->replies));
    };
    return {all->asked.requests, collect};
  }

  void refuse(const Record& line, const Json& record, const std::string& error) {
    if (++bad_lines_ == 1) first_fault_ = error;
    const auto print_error = [this, error, place = Record{.number = line.number},
                              origin = Origin::of(line, record), id = record.value("custom_id", Json())] {
      if (!job_.has_error_records) return console::warn("left out {}", error);
      is_batch_ ? output::line("{}", openai_error(place, id, error)) : print_error_record(origin, error);
    };
    waiting_.push_back({.print_error = print_error});
  }

  void print(const Completion& completion) {
    const Waiting& first = waiting_.front();
    cut_samples_.add(first.request, completion);
    if (first.print) first.print(first.request, completion);
    if (completion.sample + 1 < first.request.count) return;
    waiting_.pop_front();
    print_errors();
  }

  void print_errors() {
    if (waiting_.empty() || !waiting_.front().print_error) return;
    for (; !waiting_.empty() && waiting_.front().print_error; waiting_.pop_front())
      waiting_.front().print_error();
    output::flush();
  }

  RequestFile& lines_;
  const FileJob& job_;
  Tokenizer tokenizer_;
  Generator generator_;
  OpenAiReader openai_;
  std::deque<Waiting> waiting_;
  bool is_batch_ = false;  // of OpenAI's, from the first line that says so
  bool ended_ = false;
  std::exception_ptr broken_file_;
  int64_t lines_read_ = 0;
  int64_t bad_lines_ = 0;
  std::string first_fault_;
  CutSamples cut_samples_;
};

}  // namespace

bool is_pipe(const std::string& path) {
  std::error_code ignored;
  return !std::filesystem::is_directory(path, ignored) && !checked_size(path);
}

RequestFile::RequestFile(const std::string& path, const std::string& encoding) {
  lines_.emplace(path, kMaxPromptBytes, encoding);
}

RequestFile::RequestFile(const InputOptions& input, const TableOptions& table, bool is_jsonl_pipe) {
  const std::string& path = input.paths.front();
  if (is_jsonl_pipe && is_pipe(path)) {
    lines_.emplace(path, kMaxPromptBytes, input.encoding);
  } else {
    records_.emplace(input, table);
  }
}

void answer_lines(RequestFile& lines, LanguageModel& model, const FileJob& job) {
  LineFeeder feeder(lines, model, job);
  feeder.run();
  job.finish();
  feeder.report();
}

}  // namespace dew
