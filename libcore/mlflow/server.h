#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "http/client.h"
#include "io/json/json.h"

namespace dew::mlflow {

/// What a server holds of one run.
struct RemoteRun {
  std::string id;
  std::string status;
  std::string artifact_uri;
  std::map<std::string, std::string> params;
  std::map<std::string, std::string> tags;
  std::map<std::string, int64_t> last_steps;  // of each metric
};

/// MLflow's REST API. Every failure is a DataError.
class Server {
 public:
  /// Takes credentials from MLflow's own environment variables.
  Server(const std::string& url, int64_t retries);

  const std::string& origin() const { return client_.origin(); }

  /// Creates it if need be.
  std::string experiment_id(const std::string& name);
  /// The oldest with this tag. Neither its key nor its value may hold a quote.
  std::optional<RemoteRun> find_run(const std::string& experiment, const std::string& key,
                                    const std::string& value);
  RemoteRun create_run(const Json& request);
  /// Logs "metrics", "params" or "tags", in batches within MLflow's limits.
  void log(const RemoteRun& run, const std::string& kind, const std::vector<Json>& entries);
  void update(const Json& request);
  /// Returns false where the server leaves artifacts to a store that its clients must reach themselves.
  bool upload(const RemoteRun& run, const std::string& path, std::string_view bytes);

 private:
  http::Response post(const std::string& call, const Json& request, bool may_repeat = true);
  Json answer_of(const http::Response& response) const;

  http::Client client_;
};

/// `name` as a key of a metric, param or tag. A byte that MLflow refuses there becomes _XX.
std::string as_key(std::string_view name);

}  // namespace dew::mlflow
