#include "hub/repository.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "http/headers.h"
#include "io/json/json.h"

namespace dew::hub {
namespace {

constexpr int64_t kMaxAnswerBytes = 20'000'000;
constexpr int kMaxTreePages = 1000;

bool is_path_segment(std::string_view text) {
  return !text.empty() && text != "." && text != "..";
}

std::string checked_name(std::string name) {
  const size_t slash = name.find('/');
  if (std::ranges::count(name, '/') != 1 || http::percent_encoded(name, "/") != name ||
      !is_path_segment(name.substr(0, slash)) || !is_path_segment(name.substr(slash + 1))) {
    throw UsageError("{}: is not OWNER/NAME, such as openai-community/gpt2", shown(name));
  }
  return name;
}

/// The hub's own explanation. The bodies of other hosts, which may quote a signature, are not read.
std::string reason_given(const http::Response& response) {
  if (std::string reason = response.header("x-error-message"); !reason.empty()) return reason;
  try {
    return string_at(parse_json(response.body, ""), "error");
  } catch (const DataError&) {
    return "";
  }
}

}  // namespace

Repository::Repository(std::string name, const std::string& revision, const Environment& environment)
    : name_(checked_name(std::move(name))),
      revision_(revision),
      token_source_(environment.token_source),
      client_(environment.client) {
  if (!is_path_segment(revision))
    throw UsageError("--revision: must be a branch, tag or commit, not {}", shown(revision));
  const std::string path = fmt::format("/api/models/{}/revision/{}", name_, http::percent_encoded(revision));
  commit_ = parse_commit(get(client_.url_of(path)).body,
                         fmt::format("{}: the answer of {}", name_, client_.origin()));
  list_files();
}

void Repository::require_access(const RemoteFile& file) const {
  if (file.checksum.empty()) throw DataError("{}: is gated; {}", name_, gate_remedy());
}

void Repository::download(const RemoteFile& file, int64_t offset, FunctionRef<void(std::string_view)> write) {
  const std::string subject = fmt::format("{}/{}", name_, file.name);
  const std::string path =
      fmt::format("/{}/resolve/{}/{}", name_, commit_, http::percent_encoded(file.name, "/"));
  const http::Response response = client_.download(client_.url_of(path), offset, file.size, write, subject);
  if (!response.ok()) throw_refusal(response, subject);
}

http::Response Repository::get(const http::Url& url) {
  http::Response response = client_.get(url, kMaxAnswerBytes, name_);
  if (!response.ok()) throw_refusal(response, name_);
  return response;
}

void Repository::list_files() {
  const std::string source = fmt::format("{}: the listing from {}", name_, client_.origin());
  http::Url url = client_.url_of(fmt::format("/api/models/{}/tree/{}?recursive=true", name_, commit_));
  for (int page = 0; page < kMaxTreePages; ++page) {
    const http::Response response = get(url);
    parse_tree_page(response.body, source, files_);
    const std::optional<std::string> next = http::next_link(response.header("link"));
    if (!next) return;
    url = client_.follow(url, *next, name_);
  }
  throw DataError("{}: has more than the limit of {} pages", source, kMaxTreePages);
}

void Repository::throw_refusal(const http::Response& response, const std::string& subject) const {
  const int status = response.status;
  if (response.origin != client_.origin()) {
    throw DataError("{}: {}, to which the hub redirects, answered {}; check that no proxy blocks that host",
                    subject, response.origin, status);
  }
  const std::string code = response.header("x-error-code");
  const std::string reason = client_.sanitized(reason_given(response));
  const std::string answer =
      fmt::format("{} answered {}{}", response.origin, status, reason.empty() ? "" : ": " + reason);
  const auto refusal = [&](std::string_view cause, std::string_view remedy) {
    return DataError("{}: {} ({}); {}", subject, cause, answer, remedy);
  };
  const bool has_token = !token_source_.empty();
  const std::string rights = has_token ? fmt::format("check that the token in {} may read it", token_source_)
                                       : "set HF_TOKEN to an access token that may read it";

  if (code == "GatedRepo") throw refusal("is gated", gate_remedy());
  if (code == "RevisionNotFound")
    throw refusal("has no revision " + shown(revision_),
                  "give --revision one of its branches, tags or commits");
  if (status == 401 && has_token && code != "RepoNotFound")
    throw refusal(fmt::format("the token in {} is not accepted", token_source_), "renew it, or remove it");
  if (status == 403) throw refusal("access is denied", rights);
  if (status == 404 && !commit_.empty())
    throw refusal("is missing from commit " + commit_, "try another --revision, or another HF_ENDPOINT");
  // The hub answers 401 for a repository that does not exist, so as not to reveal the private ones.
  if (status == 401 || status == 404) {
    const bool doubts_revision = status == 404 && code.empty() && revision_ != "main";
    throw refusal("does not exist, or is private",
                  fmt::format("check the name{}, or {}", doubts_revision ? " and --revision" : "", rights));
  }
  throw refusal("cannot be fetched", "check HF_ENDPOINT and any proxy");
}

std::string Repository::gate_remedy() const {
  return fmt::format("ask for access at {}/{}, {}", client_.origin(), name_,
                     token_source_.empty()
                         ? "and set HF_TOKEN to an access token of that account"
                         : fmt::format("with the account of the token in {}", token_source_));
}

}  // namespace dew::hub
