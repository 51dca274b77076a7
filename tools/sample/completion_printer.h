#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/chat_message.h"
#include "infer/generate/generator.h"
#include "infer/generate/request_lines.h"
#include "io/documents/record_parser.h"

namespace dew {

/// Where a request came from.
struct Origin {
  std::string id;    // as JSON; empty for none
  int64_t line = 0;  // 0 for --prompt
  CopiedMembers copied;

  static Origin of(const Record& line, const Json& record, CopiedMembers copied = {});
};

/// Prints a generator's results, as text or as JSON.
class CompletionPrinter {
 public:
  /// `features` are those of the chat template, if there is one.
  CompletionPrinter(Tokenizer tokenizer, bool json, const TemplateFeatures& features = {});

  /// Each piece of a completion, before the completion itself.
  void print_text(std::string_view text) const;
  /// `reply` is the completion as a message, for a conversation.
  void print(const Origin& origin, const Request& request, const Completion& completion,
             const ChatMessage* reply = nullptr) const;

 private:
  std::string prompt_members(const Request& request) const;
  std::string logprob_members(const Completion& completion) const;

  Tokenizer tokenizer_;
  bool json_;
  bool on_terminal_;
  bool replies_have_parts_;
};

/// In the place of a bad line's results.
void print_error_record(const Origin& origin, std::string_view error);

/// Counts the constrained samples that the length limit cut, and so may not match.
class CutSamples {
 public:
  void add(const Request& request, const Completion& completion);
  void warn() const { warn_of_cut_samples(cut_, constrained_); }

 private:
  int64_t constrained_ = 0;
  int64_t cut_ = 0;
};

/// On stderr, so that stdout holds nothing but results.
void print_stats(const GeneratorStats& stats, bool json);

}  // namespace dew
