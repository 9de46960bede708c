// inet and cidr, which Iceberg stores as their text.

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/text.h"
#include "engine/functions/registry.h"

namespace firn::engine {
namespace {

// Bytes in PostgreSQL's order of addresses: by family, network, length of the mask, and then the whole address. Valid
// until the thread's next call.
Blob KeyOfAddress(std::string_view text) {
  const size_t slash = std::min(text.find('/'), text.size());
  const bool is_version_6 = text.find(':') != std::string_view::npos;
  const int size = is_version_6 ? sizeof(in6_addr) : sizeof(in_addr);
  int bits = 8 * size;
  const bool has_valid_mask =
      slash == text.size() || std::from_chars(text.begin() + slash + 1, text.end(), bits).ptr == text.end();
  std::array<char, INET6_ADDRSTRLEN + 1> digits{};
  text.copy(digits.data(), std::min<size_t>(slash, INET6_ADDRSTRLEN));
  std::array<char, sizeof(in6_addr)> address{};
  // Another engine may have written one of the short forms that only PostgreSQL reads. That then runs the query.
  if (inet_pton(is_version_6 ? AF_INET6 : AF_INET, digits.data(), address.data()) != 1 || !has_valid_mask || bits < 0 ||
      bits > 8 * size)
    throw InternalError("the engine cannot read a network address");
  thread_local std::string key;
  key = is_version_6 ? '6' : '4';
  for (int i = 0; i < size; ++i) key += static_cast<char>(address.at(i) & (0xff00 >> std::clamp(bits - 8 * i, 0, 8)));
  key += static_cast<char>(bits);
  return {key.append(address.data(), size)};
}

}  // namespace

void AddNetworks(Registry& registry) {
  registry.AddFallible("pg_inet_key", [](std::string_view text) { return KeyOfAddress(text); });
}

}  // namespace firn::engine
