#include <nlohmann/json.hpp>

#include "io/json/json.h"
#include "support/catch.h"
#include "support/refusal.h"
#include "support/scratch.h"
#include "support/skip.h"

// tests/interop/encoders_check.py runs what is exported in transformers and ONNX Runtime.
namespace dew::test {
namespace {

const std::string kReleasedRuns = "$DEW_SOURCE/tests/data/releases/0.1/runs/";

std::string export_released(const std::string& run, const std::string& rest) {
  return "dew-ckpt export " + kReleasedRuns + run + " -o out --format " + rest;
}

TEST_CASE("a model of items is refused by the formats that cannot hold it") {
  const Scratch scratch;
  check_refusal(scratch.run(export_released("reviews", "hf")), 1,
                {"no class", "labelled text", "--format onnx"});
  check_refusal(scratch.run(export_released("jepa", "hf")), 1, {"no class", "images", "--format onnx"});
  check_refusal(scratch.run(export_released("diffusion", "hf")), 1, {"a diffusion model"});
  for (const std::string format : {"gguf", "peft"})
    check_refusal(scratch.run(export_released("reviews", format)), 1, {format + " is for language models"});
  check_refusal(scratch.run(export_released("reviews", "onnx --draws")), 2, {"--draws", "table"});
  check_refusal(scratch.run(export_released("reviews", "hf --extend-context 2")), 2, {"--extend-context"});
  check_refusal(scratch.run("dew-ckpt import " + kReleasedRuns + "reviews -o out --extend-context 2"), 2,
                {"--extend-context", "language model"});
  CHECK(scratch.list().empty());
}

TEST_CASE("onnx: a classifier's file is the same each time, and carries its classes and tokenizer",
          "[onnx]") {
  if (!has_onnx()) return skip("built without ONNX");
  const Scratch scratch;
  scratch.must_run(export_released("reviews", "onnx") + " && mv out first && " +
                   export_released("reviews", "onnx --threads 1") + " && cmp out first");
  const std::string file = scratch.read("out");
  const Json about = parse_json(file.substr(file.rfind(R"({"format":1,)")), "the metadata");
  CHECK(about.at("classes").size() == 2);
  CHECK(about.at("objective").at("kind") == "supervised");
  CHECK_THAT(file, contains("attention_mask") && contains("BatchLongest"));
}

}  // namespace
}  // namespace dew::test
