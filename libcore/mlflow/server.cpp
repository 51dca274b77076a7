#include "mlflow/server.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/error.h"
#include "io/file/base64.h"
#include "io/file/sha256.h"

namespace dew::mlflow {
namespace {

constexpr auto kSubject = "MLflow";
constexpr auto kCalls = "/api/2.0/mlflow/";
constexpr int64_t kMaxAnswerBytes = 64'000'000;
constexpr size_t kMaxKeyBytes = 250;
constexpr size_t kMaxBatchBytes = 900'000;  // MLflow takes 1 MB

/// A user name wins over a token, as in MLflow's own client.
http::ClientOptions client_options(const std::string& url, int64_t retries) {
  http::ClientOptions options{.server = url, .server_source = "--mlflow", .retries = retries};
  if (const std::string user = variable_or("MLFLOW_TRACKING_USERNAME"); !user.empty()) {
    options.scheme = "Basic";
    options.token = to_base64(user + ":" + variable_or("MLFLOW_TRACKING_PASSWORD"));
  } else {
    options.token = http::checked_token(variable_or("MLFLOW_TRACKING_TOKEN"), "MLFLOW_TRACKING_TOKEN");
  }
  return options;
}

std::string text_at(const Json& answer, const char* pointer) {
  const Json value = value_at(answer, pointer);
  return value.is_string() ? value.get<std::string>() : value.is_number() ? to_line(value) : "";
}

std::string required_at(const Json& answer, const char* pointer) {
  std::string text = text_at(answer, pointer);
  if (text.empty()) throw DataError("{}: the server's answer has no {}; check the URL", kSubject, pointer);
  return text;
}

RemoteRun run_of(const Json& run) {
  RemoteRun remote{.id = required_at(run, "/info/run_id"),
                   .status = text_at(run, "/info/status"),
                   .artifact_uri = text_at(run, "/info/artifact_uri")};
  for (const Json& one : value_at(run, "/data/params"))
    remote.params[text_at(one, "/key")] = text_at(one, "/value");
  for (const Json& one : value_at(run, "/data/tags"))
    remote.tags[text_at(one, "/key")] = text_at(one, "/value");
  for (const Json& one : value_at(run, "/data/metrics"))
    remote.last_steps[text_at(one, "/key")] = std::strtoll(text_at(one, "/step").c_str(), nullptr, 10);
  return remote;
}

}  // namespace

Server::Server(const std::string& url, int64_t retries) : client_(client_options(url, retries)) {}

http::Response Server::post(const std::string& call, const Json& request, bool may_repeat) {
  return client_.send(client_.url_of(kCalls + call),
                      {"POST", "application/json", to_line(request), may_repeat}, kMaxAnswerBytes, kSubject);
}

Json Server::answer_of(const http::Response& response) const {
  const Json answer = Json::accept(response.body) ? parse_json(response.body, kSubject) : Json();
  if (response.ok() && answer.is_object()) return answer;
  std::string remedy = client_.sanitized(text_at(answer, "/message"));
  if (remedy.empty()) remedy = "it does not answer as MLflow does, so check the URL";
  if (response.status == 401 || response.status == 403)
    remedy += "; set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD";
  throw DataError("{}: {} answered {}: {}", kSubject, response.origin, response.status, remedy);
}

std::string Server::experiment_id(const std::string& name) {
  const http::Url url = client_.url_of(
      fmt::format("{}experiments/get-by-name?experiment_name={}", kCalls, http::percent_encoded(name)));
  http::Response found = client_.get(url, kMaxAnswerBytes, kSubject);
  if (found.status == 404) {
    const http::Response created = post("experiments/create", {{"name", name}});
    // Another job may have been quicker.
    found = client_.get(url, kMaxAnswerBytes, kSubject);
    if (!found.ok()) answer_of(created);
  }
  return required_at(answer_of(found), "/experiment/experiment_id");
}

std::optional<RemoteRun> Server::find_run(const std::string& experiment, const std::string& key,
                                          const std::string& value) {
  const Json found = answer_of(post("runs/search", {{"experiment_ids", Json::array({experiment})},
                                                    {"filter", fmt::format("tags.`{}` = '{}'", key, value)},
                                                    {"order_by", Json::array({"attributes.start_time ASC"})},
                                                    {"max_results", 1}}));
  const Json first = value_at(found, "/runs/0");
  return first.is_null() ? std::nullopt : std::optional(run_of(first));
}

RemoteRun Server::create_run(const Json& request) {
  return run_of(value_at(answer_of(post("runs/create", request, /*may_repeat=*/false)), "/run"));
}

/// A batch that arrives twice does no harm: MLflow keeps one of equal entries.
void Server::log(const RemoteRun& run, const std::string& kind, const std::vector<Json>& entries) {
  const size_t most = kind == "metrics" ? 1000 : 100;
  for (auto next = entries.begin(); next != entries.end();) {
    Json batch = Json::array();
    for (size_t bytes = 0; next != entries.end() && batch.size() < most && bytes < kMaxBatchBytes; ++next) {
      bytes += to_line(*next).size();
      batch.push_back(*next);
    }
    answer_of(post("runs/log-batch", {{"run_id", run.id}, {kind, batch}}));
  }
}

void Server::update(const Json& request) {
  answer_of(post("runs/update", request));
}

bool Server::upload(const RemoteRun& run, const std::string& path, std::string_view bytes) {
  constexpr std::string_view kProxied = "mlflow-artifacts:";
  if (!run.artifact_uri.starts_with(kProxied)) return false;
  std::string folder = run.artifact_uri.substr(kProxied.size());
  // Any host in it is dropped: the credentials are for this one.
  if (folder.starts_with("//")) folder.erase(0, folder.find('/', 2));
  const std::string target =
      "/api/2.0/mlflow-artifacts/artifacts" + http::percent_encoded(folder + "/" + path, "/");
  answer_of(client_.send(client_.url_of(target), {"PUT", "application/octet-stream", bytes}, kMaxAnswerBytes,
                         kSubject));
  return true;
}

std::string as_key(std::string_view name) {
  std::string key;
  for (size_t index = 0; index < name.size(); ++index) {
    const auto byte = static_cast<unsigned char>(name[index]);
    // MLflow also wants a key to be a normal relative path.
    const bool starts_part = key.empty() || key.ends_with('/');
    const bool is_plain = (byte < 128 && std::isalnum(byte) != 0) ||
                          std::string_view("_- :").find(name[index]) != std::string_view::npos ||
                          (byte == '.' && !starts_part) ||
                          (byte == '/' && !starts_part && index + 1 < name.size());
    key += is_plain ? std::string(1, name[index]) : fmt::format("_{:02X}", byte);
  }
  if (key.size() <= kMaxKeyBytes) return key;
  return fmt::format("{:.{}}_{:.16}", key, kMaxKeyBytes - 17, Sha256().add(name).finish_hex());
}

}  // namespace dew::mlflow
