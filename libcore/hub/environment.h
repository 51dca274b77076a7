#pragma once

#include <string>

#include "http/client.h"

namespace dew::hub {

struct Environment {
  http::ClientOptions client;
  std::string token_source;  // the variable or file that gave the token; empty without one
};

/// The endpoint, token and timeout, from where huggingface_hub takes them. Throws a UsageError.
Environment read_environment();

}  // namespace dew::hub
