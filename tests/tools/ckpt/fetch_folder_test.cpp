#include <fmt/ranges.h>

#include <chrono>

#include "support/refusal.h"
#include "tools/ckpt/mock_hub.h"

// What dew-ckpt fetch leaves on the disk.
namespace dew::test {
namespace {

/// Kills a fetch once it has stored 1000 bytes of the weights.
void kill_in_mid_file(MockHub& hub) {
  hub.alter(
      "model.safetensors",
      [](HttpReply& reply) {
        reply.sent_bytes = 1000;
        reply.hangs = true;
      },
      1);
  const Outcome killed = hub.run(hub.command() + R"( & job=$!
      until [[ $(find . -size 1000c) ]]; do kill -0 $job || exit; sleep 0.01; done
      kill -KILL $job; wait $job)");
  REQUIRE(killed.status == 128 + 9);
  hub.take_downloads();
}

}  // namespace

TEST_CASE("fetch: a killed fetch leaves no output, and resumes in mid-file", "[fetch]") {
  MockHub hub;
  kill_in_mid_file(hub);
  CHECK(hub.list() == FileNames{".out.dew-fetch"});
  FileNames expected = {"model.safetensors bytes=1000-", "tokenizer.json"};
  SECTION("as it was") {}
  SECTION("from a server that ignores ranges") {
    hub.alter("model.safetensors",
              [&](HttpReply& reply) { reply = {.body = hub.files["model.safetensors"]}; });
  }
  SECTION("unless what it stored is damaged") {
    hub.must_run("printf %1000s >$(find . -size 1000c)");
    expected = {"model.safetensors bytes=1000-", "model.safetensors", "tokenizer.json"};
  }
  SECTION("unless the file has changed on the hub") {
    hub.commit = std::string(40, 'b');
    hub.files["model.safetensors"][0] = 'x';
    expected = {"model.safetensors", "tokenizer.json"};
  }
  hub.must_run(hub.command());
  CHECK(hub.take_downloads() == expected);
  CHECK(hub.fetched() == MockHub::kFiles);
  CHECK(hub.list() == FileNames{"out"});
}

TEST_CASE("fetch: a second fetch downloads only what differs", "[fetch]") {
  MockHub hub;
  hub.must_run(hub.command() + " && chmod 750 out");
  hub.take_downloads();
  const std::string inode = hub.must_run("stat -c %i out");
  CHECK_THAT(hub.fetch().err, contains("downloaded nothing"));
  CHECK(hub.take_downloads().empty());
  CHECK(hub.must_run("stat -c %i out") == inode);

  hub.write("out/tokenizer.json", "[]");
  CHECK_THAT(hub.fetch().err, contains("out/tokenizer.json: has changed"));
  CHECK(hub.take_downloads() == FileNames{"tokenizer.json"});
  CHECK(hub.fetched() == MockHub::kFiles);

  hub.commit = std::string(40, 'b');
  hub.files.erase("tokenizer.json");
  hub.files["vocab.json"] = "{}";
  hub.alter(
      "vocab.json", [](HttpReply& reply) { reply.status = 403; }, 1);
  CHECK(hub.fetch().status == 1);
  CHECK(hub.list("out") ==
        FileNames{".dew-fetch.json", "config.json", "model.safetensors", "tokenizer.json"});
  hub.must_run(hub.command());
  CHECK(hub.take_downloads() == FileNames{"vocab.json", "vocab.json"});
  CHECK(hub.fetched() == FileNames{"config.json", "model.safetensors", "vocab.json"});
  CHECK(hub.must_run("stat -c %a out") == "750\n");
  CHECK(hub.list() == FileNames{"out"});
}

TEST_CASE("fetch: replaces nothing but an earlier fetch", "[fetch]") {
  MockHub hub;
  hub.write("mine/config.json", "mine");
  check_refusal(hub.fetch("acme/tiny -o mine"), 2, {"mine: is a folder that dew did not fetch"});
  hub.write("mine/.dew-fetch.json", R"({"files":7})");
  check_refusal(hub.fetch("acme/tiny -o mine"), 2, {"did not fetch"});
  check_refusal(hub.fetch("acme/tiny -o mine/config.json"), 2, {"is a file"});
  check_refusal(hub.fetch("acme/tiny -o ."), 2, {"working folder"});
  check_refusal(hub.fetch("acme/tiny -o -"), 2, {"must name a folder"});
  CHECK(hub.server.take_requests().empty());

  hub.must_run("ln -s mine .out.dew-fetch");
  check_refusal(hub.fetch(), 1, {".out.dew-fetch: is a link"});
  hub.must_run("rm .out.dew-fetch && mkdir out");
  hub.alter(
      "tokenizer.json", [&](HttpReply&) { hub.write("out/notes.txt", "written meanwhile"); }, 1);
  check_refusal(hub.fetch(), 2, {"did not fetch"});
  hub.take_downloads();
  hub.must_run("mv out/notes.txt . && " + hub.command() + " && mv notes.txt out");
  CHECK(hub.take_downloads().empty());
  check_refusal(hub.fetch(), 2, {"out: holds 'notes.txt'"});
  CHECK(hub.read("mine/config.json") == "mine");
}

TEST_CASE("fetch: a second fetch into the folder waits for the first", "[fetch]") {
  MockHub hub;
  // The server answers one request at a time, so the second fetch has a hub of its own.
  MockHub mirror;
  hub.alter("model.safetensors", [&](HttpReply&) {
    hub.write("started", "");
    while (!hub.has("go")) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  });
  const Outcome outcome = hub.run(fmt::format(R"(trap 'touch go' EXIT
      {} & first=$!
      until [[ -e started ]]; do kill -0 $first || exit; sleep 0.01; done
      {} 2>said & second=$!
      until grep -qs 'waiting for another fetch' said; do kill -0 $second || exit; sleep 0.01; done
      touch go; wait $first && wait $second)",
                                              hub.command(), mirror.command()));
  CHECK(outcome.status == 0);
  CHECK(mirror.take_downloads().empty());
  CHECK(hub.fetched() == MockHub::kFiles);
  CHECK(hub.list() == FileNames{"go", "out", "said", "started"});
}

TEST_CASE("fetch: a full disk is a clear error", "[fetch]") {
  MockHub hub;
  check_refusal(hub.run("ulimit -f 100; " + hub.command()), 1,
                {"out/model.safetensors: cannot write: File too large", "resumes from the 102 kB"});
  CHECK(!hub.has("out"));
  hub.must_run(hub.command());
  CHECK(hub.fetched() == MockHub::kFiles);

  hub.take_downloads();
  hub.alter("/tree/", [](HttpReply& reply) {
    std::vector<std::string> entries;
    for (int part = 1; part <= 1000; ++part) {
      entries.push_back(
          fmt::format(R"({{"type":"file","path":"m-{:05}-of-01000.gguf","size":1{:013},"oid":"{:040}"}})",
                      part, 0, part));
    }
    reply.body = fmt::format("[{}]", fmt::join(entries, ","));
  });
  check_refusal(hub.fetch("acme/tiny -o huge"), 1, {"huge: needs 10", "free", "another disk"});
  CHECK(hub.take_downloads().empty());
}

}  // namespace dew::test
