#include "tools/ckpt/loopback_server.h"
#include "tools/training_workshop.h"

// What a real MLflow server makes of a run is checked in tests/interop/trackers_check.py.
namespace dew::test {
namespace {

class SyncWorkshop : public TrainingWorkshop {
 public:
  SyncWorkshop() { must_run(train("run", "--set train.steps=2")); }

  Outcome sync(const std::string& url, const std::string& variables = "") const {
    return run(
        fmt::format("no_proxy=127.0.0.1 {} dew-ckpt sync run --retries 1 --mlflow {}", variables, url));
  }
};

/// An answer that serves for every call.
HttpReply accepted(const std::string& artifacts = "mlflow-artifacts://elsewhere/1/abc/artifacts") {
  const Json answer = {{"experiment", {{"experiment_id", "1"}}},
                       {"run", {{"info", {{"run_id", "abc"}, {"artifact_uri", artifacts}}}}}};
  return {.body = to_line(answer)};
}

}  // namespace

TEST_CASE("sync sends its credentials to the server alone, and neither prints nor stores them") {
  const auto [variables, header] = GENERATE(Catch::Generators::table<std::string, std::string>(
      {{"MLFLOW_TRACKING_TOKEN=s3cret", "Bearer s3cret"},
       {"MLFLOW_TRACKING_USERNAME=ann MLFLOW_TRACKING_PASSWORD=s3cret", "Basic YW5uOnMzY3JldA=="}}));
  const SyncWorkshop shop;
  const std::string before = shop.must_run("find . -type f -exec cksum {} + | grep ./run/ | sort");
  LoopbackServer server([](const HttpRequest& /*request*/) { return accepted(); });
  CHECK(shop.sync(server.url(), variables).out == "abc\n");
  const std::vector<HttpRequest> requests = server.take_requests();
  CHECK(std::ranges::count(requests, "/api/2.0/mlflow-artifacts/artifacts/1/abc/artifacts/report.html",
                           &HttpRequest::target) == 1);
  for (const HttpRequest& request : requests) CHECK(request.headers.at("Authorization") == header);
  CHECK(shop.must_run("find . -type f -exec cksum {} + | grep ./run/ | sort") == before);

  const LoopbackServer echoing([](const HttpRequest& request) -> HttpReply {
    return {.status = 401, .body = to_line({{"message", "bad " + request.headers.at("Authorization")}})};
  });
  const Outcome refused = shop.sync(echoing.url(), variables);
  check_refusal(refused, 1, {"401", "***", "MLFLOW_TRACKING_TOKEN"});
  CHECK_THAT(refused.err, !contains(header));

  const LoopbackServer moving([&](const HttpRequest& request) -> HttpReply {
    if (request.target.find("get-by-name") != std::string::npos) return accepted();
    return {.status = 307, .headers = {{"Location", server.url() + request.target}}};
  });
  check_refusal(shop.sync(moving.url(), variables), 1, {"307", "check the URL"});
  CHECK(server.take_requests().empty());
}

TEST_CASE("a tracking server that fails costs a few tries and a clear error") {
  const SyncWorkshop shop;
  std::string closed;
  {
    LoopbackServer busy([](const HttpRequest& /*request*/) { return HttpReply{.status = 503}; });
    const Outcome outcome = shop.sync(closed = busy.url());
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, contains("answered 503; gave up after 2 attempts"));
    CHECK(busy.take_requests().size() == 2);
  }
  const Outcome down = shop.sync("http://ann:s3cret@" + closed.substr(closed.find("127")));
  CHECK(down.status == 1);
  CHECK_THAT(down.err, contains(closed) && contains("gave up after 2 attempts") && !contains("s3cret"));

  for (const char* body : {"<html>Sign in</html>", "[]", R"({"experiment": 3})"}) {
    const LoopbackServer other([&](const HttpRequest& /*request*/) { return HttpReply{.body = body}; });
    check_refusal(shop.sync(other.url()), 1, {"MLflow", "check the URL"});
  }
}

TEST_CASE("sync does not repeat the request that creates a run") {
  const SyncWorkshop shop;
  LoopbackServer server([](const HttpRequest& request) {
    return request.target.ends_with("runs/create") ? HttpReply{.status = 502} : accepted();
  });
  CHECK(shop.sync(server.url()).status == 1);
  CHECK(std::ranges::count(server.take_requests(), "/api/2.0/mlflow/runs/create", &HttpRequest::target) == 1);
}

TEST_CASE("sync says so where a server keeps its artifacts elsewhere") {
  const SyncWorkshop shop;
  const LoopbackServer server([](const HttpRequest& /*request*/) { return accepted("s3://bucket/1"); });
  const Outcome outcome = shop.sync(server.url());
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, contains("does not serve artifacts"));
}

}  // namespace dew::test
