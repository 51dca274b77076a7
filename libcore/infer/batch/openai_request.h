#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "infer/generate/chat_requests.h"
#include "io/documents/record_parser.h"

namespace dew {

/// One line of a batch file of OpenAI's.
struct OpenAiRequest {
  std::string custom_id;
  std::string model;
  std::vector<Request> requests;  // /v1/completions may have several prompts
  std::optional<ChatLine> chat;   // of /v1/chat/completions
};

/// Whether a record is such a line, and not a prompt or a conversation.
bool is_openai_request(const Json& record);

/// Reads the lines of one batch file.
class OpenAiReader {
 public:
  /// `chat` is called for each conversation, so a file of prompts needs no template.
  OpenAiReader(const LanguageModel& model, std::function<ChatRequests&()> chat, RequestSettings flags);

  /// `record` is the object in `line`. A fault is an Error that names the line and the key.
  OpenAiRequest read(const Record& line, const Json& record);

 private:
  std::string read_custom_id(const Record& line, const Json& record);
  void read_conversation(const Json& body, const RequestSettings& flags, OpenAiRequest& request) const;
  void read_prompts(Json body, RequestSettings flags, OpenAiRequest& request) const;

  const LanguageModel& model_;
  std::function<ChatRequests&()> chat_;
  RequestSettings flags_;
  std::unordered_map<std::string, int64_t> lines_;  // by custom_id
};

}  // namespace dew
