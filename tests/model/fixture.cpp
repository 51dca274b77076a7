#include "model/fixture.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "io/array/safetensors.h"
#include "io/json/json.h"
#include "io/json/settings.h"
#include "model/lora/lora.h"
#include "support/catch.h"
#include "support/paths.h"

namespace dew::test {
namespace {

Path folder() {
  return source_path("tests/data/pytorch");
}

// Multiples of PyTorch's error. On the host shim dew reaches 2.8 for one result, 3.1 for a movement and 1.8
// for a median.
constexpr double kOneResult = 4;
/// Both optimisers scale small gradients up, and their errors with them.
constexpr double kOneMovement = 5;
constexpr double kMedianResult = 2.5;
/// The most that one rounding to bf16 costs. PyTorch's error in a single number can be far less by chance.
constexpr double kOneRounding = 0x1p-8;

double median_of(std::vector<double> values) {
  REQUIRE(!values.empty());
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

Bf16Errors::Bf16Errors(const Path& fixture) {
  read_json_file(fixture.parent_path() / "bf16_errors.json").at(fixture.stem().string()).get_to(errors_);
}

std::vector<double> Bf16Errors::under(const std::string& prefix) const {
  std::vector<double> found;
  for (const auto& [key, error] : errors_) {
    if (key.starts_with(prefix)) found.push_back(error);
  }
  REQUIRE(!found.empty());
  return found;
}

double Bf16Errors::bound(const Subject& subject, const std::string& key, double ceiling) const {
  if (subject.compute == DType::f32) return ceiling;
  return std::min(ceiling, kOneResult * std::max(std::ranges::max(under(key)), kOneRounding / 2));
}

void Bf16Errors::check_median(const Subject& subject, const std::string& prefix,
                              std::vector<double> errors) const {
  if (subject.compute == DType::f32) return;
  INFO("the median of " << prefix << "*");
  const double median = median_of(std::move(errors));
  CHECK(median <= kMedianResult * std::max(median_of(under(prefix)), kOneRounding));
}

void Bf16Errors::check_parameters(const Subject& subject, const std::string& prefix, const Arrays& actual,
                                  const Arrays& expected, double ceiling) const {
  if (subject.compute == DType::f32) return check_close(actual, expected, ceiling);
  REQUIRE(actual.size() == expected.size());
  const double times = prefix == "movement." ? kOneMovement : kOneResult;
  const double typical = median_of(under(prefix));  // a small tensor's own error can be lucky
  std::vector<double> errors;
  for (const auto& [name, values] : expected) {
    INFO(prefix << name);
    errors.push_back(relative_error(actual.at(name), values));
    CHECK(errors.back() <= std::min(ceiling, times * std::max(errors_.at(prefix + name), typical)));
  }
  check_median(subject, prefix, std::move(errors));
}

StoredFixture::StoredFixture(const Path& file) : bf16(file) {
  const ZstdReader reader(file);
  const SafetensorsHeader header = read_safetensors_header(reader);
  config = header.metadata.at("config");
  for (const TensorEntry& entry : header.tensors) {
    std::vector<float>& values = arrays[entry.name];
    values.resize(entry.elements());
    reader.read({{entry.offset, writable_bytes_of(std::span(values))}});
  }
}

Arrays StoredFixture::under(const std::string& prefix) const {
  Arrays found;
  for (const auto& [name, values] : arrays) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = values;
  }
  return found;
}

Fixture::Fixture(const std::string& name) {
  const StoredFixture stored(folder() / (name + ".safetensors"));
  const Json config = parse_json(stored.config, name);
  Settings settings(config, name);
  settings.section("model",
                   [&](Settings& part) { model = read_model_config(part, {.vocab_size = kVocabSize}); });
  settings.section("train",
                   [&](Settings& part) { model.lora = read_lora(part, lora_targets(model), kVocabSize); });
  settings.section("optimizer", [&](Settings& part) { optimizer = read_optimizer_config(part, model); });
  optimizer.coefficients = MuonCoefficients::original;  // PyTorch's
  settings.section("schedule", [&](Settings& part) { schedule = read_schedule(part); });

  const Arrays& arrays = stored.arrays;
  logits = arrays.at("logits");
  losses = arrays.at("losses");
  gradient_norms = arrays.at("gradient_norms");
  initial = stored.under("initial.");
  gradients = stored.under("gradient.");
  final = stored.under("final.");
  bf16 = stored.bf16;

  const std::vector<float>& ids = arrays.at("ids");
  const std::vector<float>& weights = arrays.at("target_weights");
  for (size_t index = 0; index < ids.size(); ++index) {
    if (index % (model.context + 1) == 0) rows.emplace_back();
    rows.back().ids.push_back(static_cast<TokenId>(ids[index]));
    rows.back().weights.push_back(weights[index]);
  }
  batch = std::ssize(rows) / std::ssize(losses);
}

std::vector<std::string> fixture_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder())) {
    if (entry.path().extension() == ".safetensors") names.push_back(entry.path().stem());
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace dew::test
