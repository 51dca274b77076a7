#include "constraint/json/formats.h"

#include <fmt/format.h>

#include <algorithm>

namespace dew::grammar {
namespace {

constexpr int64_t kMaxHostnameLength = 253;

// RFC 3339, without the year 0 and leap seconds, which most libraries refuse.
constexpr std::string_view kDate =
    R"(((\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000))"
    R"(-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
    R"(|(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)-02-29))";
constexpr std::string_view kTime =
    R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
constexpr std::string_view kLabel = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
constexpr std::string_view kOctet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
constexpr std::string_view kHexDigit = "[0-9a-fA-F]";

std::string duration_pattern() {
  const std::string time = "T(#H(#M(#S)?)?|#M(#S)?|#S)";
  std::string pattern;
  for (const char part : fmt::format("P((#Y(#M(#D)?)?|#M(#D)?|#D)({0})?|{0}|#W)", time))
    pattern += part == '#' ? R"(\d{1,6})" : std::string(1, part);
  return pattern;
}

/// Eight groups, or up to seven around a "::".
std::string ipv6_pattern() {
  const std::string group = fmt::format("{}{{1,4}}", kHexDigit);
  const auto groups = [&](int least, int most) {
    if (most == 0) return std::string();
    return fmt::format("({0}(:{0}){{{1},{2}}}){3}", group, std::max(least - 1, 0), most - 1,
                       least == 0 ? "?" : "");
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before < 8; ++before)
    pattern += fmt::format("|{}::{}", groups(before, before), groups(0, 7 - before));
  return pattern;
}

/// RFC 3986, without hosts in brackets.
std::string uri_pattern(bool may_be_relative) {
  const std::string plain = fmt::format(R"([\w.~!$&'()*+,;=-]|%{}{{2}})", kHexDigit);
  const std::string path = fmt::format("({}|[:@/])*", plain);
  const std::string scheme = "[a-zA-Z][a-zA-Z0-9+.-]*:";
  const std::string authority = fmt::format(R"(//(({0}|:)+@)?({0})+(:\d{{1,5}})?(/{1})?)", plain, path);
  const std::string segments = fmt::format("({}|[:@]){}", plain, path);
  const std::string absolute = fmt::format("{}({}|/?{})", scheme, authority, segments);
  const std::string relative = fmt::format("|{}|/({})?|({})+(/{})?|", authority, segments, plain, path);
  return fmt::format(R"(({0}{1})(\?({2}|[:@/?])*)?(#({2}|[:@/?])*)?)", absolute,
                     may_be_relative ? relative : "", plain);
}

std::string uuid_pattern(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", kHexDigit, version, variant);
}

}  // namespace

std::optional<StringFormat> string_format(std::string_view name) {
  using Format = StringFormat;
  if (name == "date") return Format{std::string(kDate)};
  if (name == "time") return Format{std::string(kTime)};
  if (name == "date-time") return Format{fmt::format("{}T{}", kDate, kTime)};
  if (name == "duration") return Format{duration_pattern()};
  if (name == "hostname") return Format{fmt::format(R"({0}(\.{0})*)", kLabel), kMaxHostnameLength};
  if (name == "email") {
    return Format{
        fmt::format(R"({0}(\.{0})*@({1}\.)+[a-zA-Z]{{2,24}})", R"([\w!#$%&'*+/=?^`{|}~-]+)", kLabel),
        kMaxHostnameLength};
  }
  if (name == "ipv4") return Format{fmt::format(R"({0}(\.{0}){{3}})", kOctet)};
  if (name == "ipv6") return Format{ipv6_pattern()};
  if (name == "uri" || name == "uri-reference") return Format{uri_pattern(/*may_be_relative=*/name != "uri")};
  if (name == "uuid") return Format{uuid_pattern(kHexDigit, kHexDigit)};
  if (name == "uuid4") return Format{uuid_pattern("4", "[89abAB]")};
  if (name == "json-pointer") return Format{"(/([^/~]|~[01])*)*"};
  if (name == "base64") return Format{fmt::format("({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?", "[A-Za-z0-9+/]")};
  return std::nullopt;
}

}  // namespace dew::grammar
