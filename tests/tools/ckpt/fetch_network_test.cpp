#include <fmt/ranges.h>

#include <set>

#include "support/refusal.h"
#include "tools/ckpt/mock_hub.h"

// How dew-ckpt fetch meets refusals, faults and redirects.
namespace dew::test {
namespace {

constexpr const char* kWithToken = "HF_TOKEN=hf_secret";

HttpReply redirect_to(const std::string& url) {
  return {.status = 302, .headers = {{"Location", url}}, .body = "Found"};
}

/// The distinct Authorization headers of the requests since the last call.
std::set<std::string> authorizations(LoopbackServer& server) {
  std::set<std::string> seen;
  for (HttpRequest& request : server.take_requests()) seen.insert(request.headers["Authorization"]);
  return seen;
}

}  // namespace

TEST_CASE("fetch: wrong usage is refused before any request", "[fetch]") {
  MockHub hub;
  for (const std::string name : {"tiny", "acme/tiny/x", "../tiny", "acme/", "'acme/a?b'"})
    check_refusal(hub.fetch(name + " -o out"), 2, {"is not OWNER/NAME"});
  check_refusal(hub.fetch("acme/tiny -o out --revision .."), 2, {"--revision"});
  const auto with = [&](const std::string& variables) { return hub.fetch("acme/tiny -o out", variables); };
  check_refusal(with("HF_ENDPOINT=file://$PWD"), 2, {"HF_ENDPOINT", "https://"});
  check_refusal(with("HF_HUB_DOWNLOAD_TIMEOUT=soon"), 2, {"HF_HUB_DOWNLOAD_TIMEOUT", "soon"});
  const Outcome two_lines = with("HF_TOKEN=$'hf_secret\\nX:1'");
  check_refusal(two_lines, 2, {"HF_TOKEN: must hold one access token"});
  CHECK_THAT(two_lines.err, !contains("secret"));
  CHECK(hub.server.take_requests().empty());
}

TEST_CASE("fetch: a refusal names its cause and its remedy", "[fetch]") {
  MockHub hub;
  const auto refused = [&](const std::string& part, int status, const std::string& code,
                           const char* variables = "") {
    hub.alter(part, [=](HttpReply& reply) {
      reply = {.status = status, .headers = {{"X-Error-Code", code}}};
    });
    return hub.fetch("acme/tiny -o out", variables);
  };
  check_refusal(hub.fetch("acme/other -o out"), 1,
                {"acme/other: does not exist, or is private", "Invalid username", "set HF_TOKEN"});
  check_refusal(hub.fetch("acme/tiny -o out --revision v9"), 1, {"has no revision \"v9\"", "--revision"});
  check_refusal(refused("/api/", 404, "RepoNotFound", kWithToken), 1,
                {"does not exist", "token in HF_TOKEN"});
  check_refusal(refused("/api/", 401, "", kWithToken), 1, {"token in HF_TOKEN is not accepted", "renew"});
  check_refusal(refused("/api/", 403, ""), 1, {"access is denied", "403", "set HF_TOKEN"});
  check_refusal(refused("/api/", 400, ""), 1, {"400", "HF_ENDPOINT"});
  check_refusal(refused("/resolve/", 401, "GatedRepo"), 1,
                {"is gated", hub.server.url() + "/acme/tiny", "set HF_TOKEN"});
  check_refusal(refused("/resolve/", 403, "GatedRepo", kWithToken), 1, {"is gated", "account of the token"});
  check_refusal(refused("/resolve/", 404, "EntryNotFound"), 1, {"config.json: is missing from commit aaaa"});

  hub.alter("/tree/", [](HttpReply& reply) {
    reply.body = R"([{"type":"file","path":"m.gguf","lfs":{"size":1,"oid":"****"}}])";
  });
  check_refusal(hub.fetch(), 1, {"is gated"});
  hub.alter("/api/", [](HttpReply& reply) { reply.body = "<html>Please log in to the hotel's network"; });
  check_refusal(hub.fetch(), 1, {hub.server.url(), "not valid JSON"});
  CHECK(hub.list().empty());
}

TEST_CASE("fetch: a server's words reach stderr without controls or secrets", "[fetch]") {
  MockHub hub;
  hub.alter("/api/", [](HttpReply& reply) {
    reply = {.status = 403, .body = R"({"error":"\u001b[2Jno hf_secret\nat /x?Signature=secret today"})"};
  });
  check_refusal(hub.fetch("acme/tiny -o out", kWithToken), 1, {"\\x1b[2Jno *** at /x? today"});
}

TEST_CASE("fetch: wrong content is never kept", "[fetch]") {
  MockHub hub;
  const auto served = [&](const std::string& name, const std::function<void(HttpReply&)>& change) {
    hub.must_run("rm -rf .out.dew-fetch");
    hub.alter(name, change);
    return hub.fetch("acme/tiny -o out --retries 0");
  };
  for (const std::string name : {"tokenizer.json", "model.safetensors"})
    check_refusal(served(name, [](HttpReply& reply) { reply.body[1] = '!'; }), 1, {name, "checksum"});
  const std::string weights = "model.safetensors";
  check_refusal(served(weights, [](HttpReply& reply) { reply.body = "<html>"; }), 1,
                {"should have 300000 bytes", "offers 6"});
  check_refusal(
      served(weights, [](HttpReply& reply) { reply = {.body = reply.body + "!", .declares_length = false}; }),
      1, {"sent more than"});
  check_refusal(
      served(
          weights,
          [](HttpReply& reply) {
            reply = {.status = 206, .headers = {{"Content-Range", "bytes 5-299999/300000"}}, .body = "late"};
          }),
      1, {"another range"});
  check_refusal(served(weights, [](HttpReply& reply) { reply = {.body = "0123", .declares_length = false}; }),
                1, {"ended early", "1 attempt"});
  CHECK(!hub.has("out"));
  hub.fault = nullptr;
  hub.must_run(hub.command());
  CHECK(hub.fetched() == MockHub::kFiles);
}

TEST_CASE("fetch: a transfer that breaks goes on as long as it advances", "[fetch]") {
  MockHub hub;
  hub.alter("model.safetensors", [](HttpReply& reply) { reply.sent_bytes = 100'000; });
  hub.must_run(hub.command("acme/tiny -o out --retries 1"));
  CHECK(hub.take_downloads() == FileNames{"config.json", "model.safetensors",
                                          "model.safetensors bytes=100000-",
                                          "model.safetensors bytes=200000-", "tokenizer.json"});
  CHECK(hub.fetched() == MockHub::kFiles);
}

TEST_CASE("fetch: retries are bounded, back off, and wait as the server asks", "[fetch]") {
  MockHub hub;
  hub.alter("/api/", [](HttpReply& reply) { reply.status = 503; });
  const Outcome down = hub.fetch("acme/tiny -o out --retries 2");
  check_refusal(down, 1, {"answered 503", "gave up after 3 attempts"});
  CHECK_THAT(down.err, contains("trying again in 0.5s") && contains("trying again in 1.0s"));
  CHECK(hub.server.take_requests().size() == 3);

  const auto limited = [&](const std::string& header, const std::string& value) {
    hub.alter(
        "/tree/",
        [=](HttpReply& reply) {
          reply = {.status = 429, .headers = {{header, value}}, .body = "Slow down"};
        },
        1);
    return hub.fetch();
  };
  check_refusal(limited("Retry-After", "7200"), 1, {"too many requests", "a wait of 2h00m"});
  check_refusal(limited("RateLimit", "\"api\";r=0;t=3600"), 1, {"a wait of 1h00m"});
  CHECK_THAT(limited("Retry-After", "1").err, contains("trying again in 1.0s"));
  CHECK(hub.fetched() == MockHub::kFiles);
}

TEST_CASE("fetch: a stalled transfer is tried again", "[fetch]") {
  MockHub hub;
  hub.alter(
      "model.safetensors",
      [](HttpReply& reply) {
        reply.sent_bytes = 0;
        reply.hangs = true;
      },
      1);
  CHECK_THAT(hub.fetch("acme/tiny -o out", "HF_HUB_DOWNLOAD_TIMEOUT=1").err, contains("too slow"));
  CHECK(hub.fetched() == MockHub::kFiles);
}

TEST_CASE("fetch: the token comes from the variable, or else from the login's file", "[fetch]") {
  MockHub hub;
  const auto sent_with = [&](const std::string& variables) {
    hub.must_run(hub.command("acme/tiny -o out", variables));
    return fmt::format("{}", fmt::join(authorizations(hub.server), "|"));
  };
  CHECK(sent_with("").empty());
  hub.write("home/.cache/huggingface/token", "hf_login\n");
  hub.write("home/hf/token", "hf_home");
  hub.write("cache/huggingface/token", "hf_cache");
  CHECK(sent_with("HF_TOKEN=") == "Bearer hf_login");
  CHECK(sent_with(kWithToken) == "Bearer hf_secret");
  CHECK(sent_with("XDG_CACHE_HOME=cache") == "Bearer hf_cache");
  CHECK(sent_with("XDG_CACHE_HOME=cache 'HF_HOME=~/hf'") == "Bearer hf_home");
  CHECK(sent_with("HF_HOME=cache/huggingface HF_TOKEN_PATH=home/hf/token") == "Bearer hf_home");
}

TEST_CASE("fetch: the token follows a redirect only within the hub's origin", "[fetch]") {
  MockHub hub;
  const HttpReply weights{.body = hub.files["model.safetensors"]};
  HttpReply stored = weights;
  LoopbackServer storage([&](const HttpRequest&) { return stored; });
  std::string location = storage.url() + "/blob?Signature=secret";
  std::string authorization = "no request";
  hub.fault = [&](HttpRequest request, HttpReply& reply) {
    if (request.target.ends_with("model.safetensors")) reply = redirect_to(location);
    if (request.target != "/moved") return;
    reply = weights;
    authorization = request.headers["Authorization"];
  };
  const auto fetch = [&] { return hub.fetch("acme/tiny -o out --retries 0 --json", kWithToken); };

  SECTION("to the same origin") {
    location = "/moved";
    CHECK(fetch().status == 0);
    CHECK(authorization == "Bearer hf_secret");
  }
  SECTION("to another name of the host") {
    location = "http://localhost" + hub.server.url().substr(hub.server.url().rfind(':')) + "/moved";
    CHECK(fetch().status == 0);
    CHECK(authorization.empty());
  }
  SECTION("to another port and back") {
    stored = redirect_to(hub.server.url() + "/moved");
    CHECK(fetch().status == 0);
    CHECK(authorization.empty());
  }
  SECTION("to another port, with a signature") {
    for (const int status : {403, 500, 200}) {
      stored = status == 200 ? weights : HttpReply{.status = status, .body = R"({"error":"secret expired"})"};
      const Outcome outcome = fetch();
      if (status != 200) check_refusal(outcome, 1, {storage.url(), std::to_string(status)});
      CHECK_THAT(outcome.out + outcome.err, !contains("secret"));
      CHECK(hub.run("grep -r secret .").status == 1);
    }
    CHECK(hub.fetched() == MockHub::kFiles);
    CHECK(authorizations(storage) == std::set<std::string>{""});
    CHECK(authorizations(hub.server) == std::set<std::string>{"Bearer hf_secret"});
  }
  SECTION("to a file") {
    location = "file://" + hub.write("local", weights.body).string();
    check_refusal(fetch(), 1, {"not an http or https URL"});
  }
  SECTION("in a circle") {
    location = "model.safetensors";
    check_refusal(fetch(), 1, {"redirects more than 10 times"});
  }
}

TEST_CASE("fetch: verifies certificates, and stays on https", "[fetch]") {
  MockHub hub(/*uses_tls=*/true);
  check_refusal(hub.fetch(), 1, {"certificate", "CURL_CA_BUNDLE"});
  hub.must_run(hub.command("acme/tiny -o out", "CURL_CA_BUNDLE=ca.pem SSL_CERT_FILE=missing.pem"));
  CHECK(hub.fetched() == MockHub::kFiles);

  MockHub plain;
  hub.alter("/api/", [&](HttpReply& reply) { reply = redirect_to(plain.server.url()); });
  check_refusal(hub.fetch("acme/tiny -o out", "SSL_CERT_FILE=ca.pem"), 1, {"not encrypted"});
  CHECK(plain.server.take_requests().empty());
}

TEST_CASE("fetch: honours the proxy variables", "[fetch]") {
  MockHub hub;
  LoopbackServer proxy([&](HttpRequest request) {
    request.target.erase(0, hub.server.url().size());
    return hub.reply_to(request);
  });
  hub.must_run(hub.command("acme/tiny -o out", "http_proxy=" + proxy.url()));
  CHECK(!proxy.take_requests().empty());
  CHECK(hub.server.take_requests().empty());
  hub.must_run(hub.command("acme/tiny -o out", "no_proxy=127.0.0.1 http_proxy=" + proxy.url()));
  CHECK(proxy.take_requests().empty());
}

}  // namespace dew::test
