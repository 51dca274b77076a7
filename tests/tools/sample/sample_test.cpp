#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "io/json/json.h"
#include "support/byte_vocabulary.h"
#include "support/catch.h"
#include "support/language_models.h"
#include "support/refusal.h"
#include "support/scratch.h"

namespace dew::test {
namespace {

constexpr const char* kSmallModel = R"({"layers":1,"width":32,"context":16})";

/// "a" goes on "xENDy", "1" with a four-byte character, and each then ends. An EOS opens "a".
void save_script(const Scratch& scratch) {
  save_scripted_model(scratch / "model", {{kByteEos, 'a'},
                                          {'a', 'x'},
                                          {'x', 'E'},
                                          {'E', 'N'},
                                          {'N', 'D'},
                                          {'D', 'y'},
                                          {'y', kByteEos},
                                          {'1', 0xf0},
                                          {0xf0, 0x9f},
                                          {0x9f, 0x98},
                                          {0x98, 0x80},
                                          {0x80, kByteEos}});
}

Json report(const Scratch& scratch, const std::string& command) {
  return parse_json(scratch.must_run(command), command);
}

TEST_CASE("dew-sample's default weights give the output of f32 to the bit") {
  const Scratch scratch;
  save_random_model(scratch / "model", R"({"layers":2,"width":72,"heads":6,"ffn_width":530,"context":32})");
  scratch.must_run("dew-ckpt export model --format hf --dtype bf16 -o folder");
  scratch.write("text", "The dew was on the grass, and then it was not.");
  for (const std::string command : {"generate {} --prompt The --count 5 --max-new-tokens 9 --logprobs 3",
                                    "score {} text --per-token --json", "embed {} text"}) {
    const auto output = [&](const std::string& model) {
      return scratch.must_run("dew-sample " + fmt::format(fmt::runtime(command), model));
    };
    INFO(command);
    CHECK(output("folder") == output("folder --weights f32"));
    CHECK(output("model --weights auto") == output("model --weights f32"));
    CHECK(output("model") != output("model --weights bf16"));
  }
}

TEST_CASE("dew-sample rounds activations unasked only to generate from rounded weights") {
  const Scratch scratch;
  save_random_model(scratch / "model", R"({"layers":2,"width":72,"heads":6,"ffn_width":530,"context":32})");
  const auto output = [&](const std::string& command) { return scratch.must_run("dew-sample " + command); };
  const std::string generate = "generate model --prompt 'The dew' --greedy --max-new-tokens 9 --logprobs 3";
  for (const std::string weights : {" --weights bf16", " --weights q8"}) {
    CHECK(output(generate + weights) == output(generate + weights + " --activations rounded"));
    CHECK(output(generate + weights) != output(generate + weights + " --activations exact"));
    const std::string logits = "logits model --prompt 'The dew'" + weights;
    CHECK(output(logits) == output(logits + " --activations exact"));
    CHECK(output(logits) != output(logits + " --activations rounded"));
  }
  CHECK(output(generate) == output(generate + " --activations exact"));
}

TEST_CASE("dew-sample generate prints the same text streamed and as JSON") {
  const Scratch scratch;
  save_script(scratch);
  const auto check = [&](const std::string& options, const std::string& text, const std::string& reason) {
    INFO(options);
    CHECK(scratch.must_run("dew-sample generate model " + options) == text);
    const Json result = report(scratch, "dew-sample generate model --json " + options);
    CHECK(result["text"] == text);
    CHECK(result["finish_reason"] == reason);
  };
  check("--prompt a", "xENDy", "stop");
  check("", "axENDy", "stop");
  check("--prompt ''", "axENDy", "stop");
  check("--prompt a --stop END", "x", "stop");
  check("--prompt a --stop END --max-new-tokens 4", "x", "stop");
  check("--prompt a --stop END --max-new-tokens 3", "xEN", "length");
  check("--prompt xE --stop END --stop ---", "NDy", "stop");
  check("--prompt 1", "\xf0\x9f\x98\x80", "stop");
  check("--prompt 1 --max-new-tokens 2", "\xef\xbf\xbd", "length");
  check("--prompt a --ignore-eos --max-new-tokens 20", "xENDyaxENDyaxENDy", "length");
  check("--prompt a --max-new-tokens 9223372036854775807", "xENDy", "stop");
  CHECK(scratch.must_run(R"(printf '\xef\xbb\xbfEN' | dew-sample generate model --prompt - --json)") ==
        "{\"text\":\"Dy\",\"ids\":[68,121],\"prompt_tokens\":2,\"finish_reason\":\"stop\"}\n");
  CHECK(scratch.must_run("dew-sample generate model --prompt N --count 2") == "Dy\n---\nDy\n");
  CHECK(scratch.must_run("dew-sample generate model --count 1000000000 | head -1") == "axENDy\n");
}

TEST_CASE("Samples depend on the seed and not on the count or the threads") {
  const Scratch scratch;
  save_random_model(scratch / "model", kSmallModel);
  const std::string command = "dew-sample generate model --prompt The --ignore-eos --json ";
  const std::string many = scratch.must_run(command + "--count 40 --threads 2");
  CHECK(std::ranges::count(many, '\n') == 40);
  CHECK(scratch.must_run(command + "--count 40 --threads 1") == many);
  CHECK(many.starts_with(scratch.must_run(command + "--count 3")));
  CHECK(!many.starts_with(scratch.must_run(command + "--seed 1")));
  CHECK(report(scratch, command)["ids"].size() == 128);

  const std::string greedy = scratch.must_run(command + "--greedy");
  for (const char* options : {"--temperature 0", "--top-k 1 --seed 1", "--top-p 0.0001", "--min-p 1"}) {
    CHECK(scratch.must_run(command + options) == greedy);
  }
  CHECK(scratch.must_run(command + "--greedy --repetition-penalty 5") != greedy);
  const auto logits = report(scratch, "dew-sample logits model --prompt The").get<std::vector<float>>();
  CHECK(logits.size() == 257);
  CHECK(parse_json(greedy, "greedy")["ids"][0] == std::ranges::max_element(logits) - logits.begin());
}

TEST_CASE("dew-sample refuses wrong settings and a prompt that does not fit") {
  const Scratch scratch;
  save_script(scratch);
  for (const std::string option :
       {"--max-new-tokens 0", "--temperature -1", "--temperature nan", "--top-k -1", "--top-p 0",
        "--top-p 1.1", "--min-p 2", "--repetition-penalty 0", "--count 0", "--stop ''", "--stop $'\\xff'",
        "--device gpu"}) {
    check_refusal(scratch.run("dew-sample generate model " + option), 2,
                  {option.substr(0, option.find(' '))});
  }
  CHECK(scratch.must_run("dew-sample generate model --prompt 2345678a") == "xENDy");
  check_refusal(scratch.run("dew-sample generate model --prompt 123456789"), 1, {"9 tokens", "is 8"});
  check_refusal(scratch.run("dew-sample logits model --prompt 123456789"), 1, {"9 tokens", "is 8"});
  check_refusal(scratch.run("dew-sample score model --split val"), 2, {"--data"});
  check_refusal(scratch.run("dew-sample score model --data data text.txt"), 2, {"not both"});
  check_refusal(scratch.run("dew-sample score model < /dev/null"), 1, {"no token"});
}

TEST_CASE("dew-sample refuses a missing or damaged or overflowing model and prints nothing") {
  const Scratch scratch;
  save_random_model(scratch / "model", kSmallModel);
  save_model(scratch / "huge", kSmallModel,
             [](const StoredTensor& tensor) { std::ranges::fill(tensor.values, 1e18F); });
  std::string bytes = scratch.read("model");
  scratch.write("empty", "");
  scratch.write("cut", bytes.substr(0, bytes.size() / 2));
  bytes[bytes.size() / 2] ^= 1;
  scratch.write("flipped", bytes);
  scratch.must_run(
      R"(zstd -dc < model | LC_ALL=C sed 's/width\\":32/width\\":64/' > edited; echo hi > text)");
  const std::string command = GENERATE("generate {}", "logits {} --prompt a", "score {} text");
  for (const auto& [name, cause] : std::map<std::string, std::string>{{"none", "no such"},
                                                                      {"empty", "is empty"},
                                                                      {"cut", "truncated"},
                                                                      {"flipped", "damaged"},
                                                                      {"edited", "but the model needs"},
                                                                      {"huge", "NaN or infinit"}}) {
    const Outcome outcome = scratch.run("dew-sample " + fmt::format(fmt::runtime(command), name));
    check_refusal(outcome, 1, {name + ": ", cause});
    CHECK(outcome.out.empty());
  }
}

TEST_CASE("dew-sample score gives the figures of a known model") {
  const Scratch scratch;
  // Three tokens are certain. After "2" all 257 are equally likely, and the argmax is none of these.
  save_scripted_model(scratch / "model", {{kByteEos, 'a'}, {'a', 'b'}, {'b', '2'}});
  const Json result = report(scratch, "printf ab22222222 | dew-sample score model --json");
  const double loss = 0.7 * std::log(257.0);
  CHECK(result["tokens"] == 10);
  CHECK(result["loss"].get<double>() == Approx(loss));
  CHECK(result["perplexity"].get<double>() == Approx(std::exp(loss)));
  CHECK(result["bits_per_byte"].get<double>() == Approx(loss / std::log(2.0)));
  CHECK(result["accuracy"].get<double>() == Approx(0.3));
  CHECK_THAT(scratch.must_run("printf ab22222222 | dew-sample score model"), contains("30.00%"));
}

TEST_CASE("dew-sample score takes only a dataset whose ids the model knows") {
  const Scratch scratch;
  save_random_model(scratch / "model", kSmallModel);
  scratch.write("other.json", byte_vocabulary(300));
  scratch.must_run(R"(seq 300 > text; dew-window text text -t other.json -o other --context 16
                      dew-window text text -t model -o data --context 16 --ratios 1
                      dew-window text text -t model -o long --context 64 --ratios 1)");
  const Json result = report(scratch, "dew-sample score model --data data --split train --json");
  CHECK(result["tokens"] == scratch.read("text").size());
  CHECK(report(scratch, "dew-sample score model --data long --split train --json") == result);
  check_refusal(scratch.run("dew-sample score model --data data"), 2, {"val", "train"});
  const auto fingerprint = [&](const std::string& tokenizer) {
    return report(scratch, "dew-tokenize info --json " + tokenizer)["fingerprint"].get<std::string>();
  };
  check_refusal(scratch.run("dew-sample score model --data other"), 1,
                {fingerprint("model"), fingerprint("other.json")});
}

TEST_CASE("dew-sample score repeats the validation loss that a run stored") {
  const Scratch scratch;
  scratch.write("tok.json", byte_vocabulary());
  scratch.write("config.json",
                R"({"model":{"layers":1,"width":32},"train":{"steps":5,"batch":4,"precision":"fp32"}})");
  scratch.must_run(R"(seq 300 > text && dew-window text text -t tok.json -o data --context 16 &&
                      dew-train config.json --data data -o run)");
  CHECK(report(scratch, "dew-sample score run --data data --json")["loss"] ==
        report(scratch, "dew-ckpt info run --json")["validation_loss"]);
}

TEST_CASE("A tokenizer that only appends special tokens scores until one of them appears") {
  const Scratch scratch;
  save_random_model(scratch / "model", kSmallModel);
  Json tokenizer = parse_json(byte_vocabulary(), "tokenizer");
  Json added = tokenizer["added_tokens"].back();
  added.update({{"id", 257}, {"content", "<turn>"}});
  tokenizer["added_tokens"].push_back(added);
  scratch.write("more.json", to_line(tokenizer));
  scratch.must_run(R"(seq 300 > text; dew-window text text -t more.json -o data --context 16
                      dew-window text text -t more.json -o turns --context 16 --eos-token '<turn>')");
  CHECK(report(scratch, "dew-sample score model --data data --json")["tokens"] > 100);
  check_refusal(scratch.run("dew-sample score model --data turns"), 1, {"<turn>", "lacks it"});
}

}  // namespace
}  // namespace dew::test
