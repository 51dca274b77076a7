#pragma once

#include <memory>

#include "http/transport.h"

namespace dew::http {

/// Loads the module. Throws a DataError where it or libcurl is missing.
std::unique_ptr<Transport> load_transport();

}  // namespace dew::http
