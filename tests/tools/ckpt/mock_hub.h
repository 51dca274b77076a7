#pragma once

#include "support/scratch.h"
#include "tools/ckpt/loopback_server.h"

namespace dew::test {

using FileNames = std::vector<std::string>;

/// A scratch folder, and a hub on loopback with the one repository acme/tiny.
class MockHub : public Scratch {
 public:
  static constexpr size_t kWeightBytes = 300'000;
  /// The files that it starts with.
  static inline const FileNames kFiles = {"config.json", "model.safetensors", "tokenizer.json"};

  /// With TLS, its certificate is ca.pem.
  explicit MockHub(bool uses_tls = false);

  /// The command that fetches from this hub alone, whatever the environment holds. HOME is home/.
  std::string command(const std::string& arguments = "acme/tiny -o out",
                      const std::string& variables = "") const;
  Outcome fetch(const std::string& arguments = "acme/tiny -o out", const std::string& variables = "") const {
    return run(command(arguments, variables));
  }

  /// What a faultless hub answers.
  HttpReply reply_to(const HttpRequest& request) const;
  /// Lets `change` alter the first `times` replies whose target holds `part`.
  void alter(const std::string& part, const std::function<void(HttpReply&)>& change, int times = 1000);

  /// The files that were requested since the last call, each with its range if it had one.
  std::vector<std::string> take_downloads();
  /// The files in the folder, without the hidden ones. Throws where one differs from the hub's.
  std::vector<std::string> fetched(const std::string& folder = "out") const;

  std::map<std::string, std::string> files;
  std::string commit = std::string(40, 'a');
  size_t files_per_page = 1000;
  std::function<void(const HttpRequest&, HttpReply&)> fault;
  LoopbackServer server;

 private:
  HttpReply tree_page(const std::string& target) const;
};

}  // namespace dew::test
