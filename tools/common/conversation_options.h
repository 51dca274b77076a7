#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/conversation.h"
#include "common/command.h"
#include "common/table_options.h"
#include "io/documents/documents.h"
#include "io/table/options.h"

namespace dew {

/// The options of a command that reads conversations: their files' format, and the keys of their records.
class ConversationArguments {
 public:
  /// This object must outlive the parse.
  void add_to(Command command);
  /// The same for a command that already has InputArguments, which set_inputs() takes after the parse.
  void add_beside_inputs(Command command);
  void set_inputs(const InputArguments& inputs);
  /// The options that choose which replies are learnt.
  void add_learning_to(Command command);

  // After the parse.
  ConversationOptions options() const;
  InputOptions input(std::vector<std::string> paths) const;
  /// For CSV and TSV.
  TableOptions table() const;
  const TableArguments& table_arguments() const { return table_; }
  const std::optional<std::string>& format() const { return format_; }

 private:
  void add_keys_to(Command command);

  ConversationOptions options_;
  std::optional<std::string> reasoning_;
  std::optional<std::string> format_;
  EncodingOption encoding_;
  TableArguments table_;
};

}  // namespace dew
