#include "http/transport_module.h"

#include "base/shared_library.h"

namespace dew::http {

std::unique_ptr<Transport> load_transport() {
  const SharedLibrary module(installed_file(DEW_CURL_MODULE),
                             "this command needs libcurl, and dew's lib/ folder beside its bin/");
  decltype(dew_new_transport)* create = nullptr;
  module.find(create, "dew_new_transport");
  return std::unique_ptr<Transport>(create());
}

}  // namespace dew::http
