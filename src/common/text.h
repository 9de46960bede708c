#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace firn {

// `text` in double quotes, for a message. Not for SQL: see SqlIdentifier.
std::string Quoted(std::string_view text);
// `text` as a quoted SQL identifier.
std::string SqlIdentifier(std::string_view text);
// `text` with a capital and a full stop.
std::string Sentence(std::string_view text);

std::string Join(const std::vector<std::string>& parts, std::string_view separator);
// The first ten names, and how many more there are, for a message.
std::string SomeOf(std::vector<std::string> names);
// Empty parts are kept.
std::vector<std::string> Split(std::string_view text, char separator);

// Without the spaces, tabs and line ends around it.
inline std::string_view Trimmed(std::string_view text) {
  const auto is_space = [](char c) { return c <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == '\n'); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string AsciiLower(std::string_view text);
// Whether `text` matches [a-z_][a-z0-9_]*.
bool IsPlainName(std::string_view text);

std::string Hex(std::string_view bytes);
std::string FromHex(std::string_view digits);
std::string RandomBytes(size_t count);
// The 8-4-4-4-12 form of 16 bytes.
std::string UuidText(std::string_view bytes);
std::string RandomUuid();

// The first `count` code points of UTF-8 `text`.
std::string_view Utf8Prefix(std::string_view text, size_t count);

}  // namespace firn
