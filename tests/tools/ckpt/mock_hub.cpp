#include "tools/ckpt/mock_hub.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/file/sha256.h"

namespace dew::test {
namespace {

std::map<std::string, std::string> small_repository() {
  std::string weights;
  for (int number = 0; weights.size() < MockHub::kWeightBytes; ++number) weights += std::to_string(number);
  return {{"config.json",
           R"({"model_type":"gpt2","n_layer":1,"n_embd":32,"n_head":2,"n_positions":16,"vocab_size":300})"},
          {"model.safetensors", weights.substr(0, MockHub::kWeightBytes)},
          {"tokenizer.json", "{}"}};
}

std::string git_blob_id(const std::string& content) {
  const std::string object = "blob " + std::to_string(content.size()) + '\0' + content;
  std::array<uint8_t, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const uint8_t*>(object.data()), object.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

Json tree_entry(const std::string& name, const std::string& content) {
  const bool is_lfs = name.ends_with(".safetensors") || name.ends_with(".gguf");
  Json entry = {{"type", "file"},
                {"oid", git_blob_id(is_lfs ? "a pointer" : content)},
                {"size", content.size()},
                {"path", name}};
  if (is_lfs) entry["lfs"] = {{"oid", Sha256().add(content).finish_hex()}, {"size", content.size()}};
  return entry;
}

std::string percent_decoded(std::string text) {
  for (size_t at = 0; (at = text.find('%', at)) != std::string::npos; ++at)
    text.replace(at, 3, 1, static_cast<char>(std::stoi(text.substr(at + 1, 2), nullptr, 16)));
  return text;
}

HttpReply file_reply(const std::string& content, const HttpRequest& request) {
  if (!request.headers.contains("Range")) return {.body = content};
  const size_t start = std::stoul(request.headers.at("Range").substr(std::string("bytes=").size()));
  return {.status = 206,
          .headers = {{"Content-Range",
                       fmt::format("bytes {}-{}/{}", start, content.size() - 1, content.size())}},
          .body = content.substr(start)};
}

}  // namespace

MockHub::MockHub(bool uses_tls)
    : files(small_repository()),
      server(
          [this](const HttpRequest& request) {
            HttpReply reply = reply_to(request);
            if (fault) fault(request, reply);
            return reply;
          },
          uses_tls ? std::optional(*this / "ca.pem") : std::nullopt) {}

std::string MockHub::command(const std::string& arguments, const std::string& variables) const {
  return fmt::format(
      R"(env -i PATH="$PATH" LD_LIBRARY_PATH="$LD_LIBRARY_PATH" HOME="$PWD/home" HF_ENDPOINT={} {} dew-ckpt fetch {})",
      server.url(), variables, arguments);
}

HttpReply MockHub::reply_to(const HttpRequest& request) const {
  const auto missing = [](const char* code) {
    return HttpReply{.status = 404, .headers = {{"X-Error-Code", code}}};
  };
  const std::string& target = request.target;
  const std::string revisions = "/api/models/acme/tiny/revision/";
  const std::string contents = "/acme/tiny/resolve/" + commit + "/";
  if (target == revisions + "main" || target == revisions + "refs%2Fpr%2F1")
    return {.body = to_line({{"sha", commit}})};
  if (target.starts_with(revisions)) return missing("RevisionNotFound");
  if (target.starts_with("/api/models/acme/tiny/tree/" + commit + "?recursive=true"))
    return tree_page(target);
  if (!target.starts_with(contents))
    return {.status = 401, .body = R"({"error":"Invalid username or password."})"};
  const auto file = files.find(percent_decoded(target.substr(contents.size())));
  return file == files.end() ? missing("EntryNotFound") : file_reply(file->second, request);
}

HttpReply MockHub::tree_page(const std::string& target) const {
  const size_t cursor = target.find("&cursor=");
  size_t index = cursor == std::string::npos ? 0 : std::stoul(target.substr(target.rfind('=') + 1));
  const size_t end = std::min(index + files_per_page, files.size());
  Json page = Json::array({{{"type", "directory"}, {"path", "onnx"}}});
  for (auto file = std::next(files.begin(), static_cast<int64_t>(index)); index < end; ++index, ++file)
    page.push_back(tree_entry(file->first, file->second));
  HttpReply reply{.body = to_line(page)};
  if (end < files.size())
    reply.headers["Link"] = fmt::format(R"(</first>; rel="first", <{}{}&cursor={}>; rel="next")",
                                        server.url(), target.substr(0, cursor), end);
  return reply;
}

void MockHub::alter(const std::string& part, const std::function<void(HttpReply&)>& change, int times) {
  fault = [=](const HttpRequest& request, HttpReply& reply) mutable {
    if (request.target.find(part) != std::string::npos && times-- > 0) change(reply);
  };
}

FileNames MockHub::take_downloads() {
  FileNames names;
  for (const HttpRequest& request : server.take_requests()) {
    if (request.target.starts_with("/api/")) continue;
    names.push_back(Path(request.target).filename());
    if (request.headers.contains("Range")) names.back() += " " + request.headers.at("Range");
  }
  return names;
}

FileNames MockHub::fetched(const std::string& folder) const {
  FileNames names;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(*this / folder)) {
    const std::string name = entry.path().lexically_relative(*this / folder);
    if (entry.is_directory() || name.starts_with('.')) continue;
    if (read_file(entry.path()) != files.at(name)) throw InternalError("{} differs from the hub's", name);
    names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace dew::test
