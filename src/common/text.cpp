#include "common/text.h"

#include <algorithm>
#include <charconv>
#include <random>

#include "common/error.h"

namespace firn {

std::string Quoted(std::string_view text) { return '"' + std::string(text) + '"'; }

std::string SqlIdentifier(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) result.append(c == '"' ? 2 : 1, c);
  return result + '"';
}

std::string Sentence(std::string_view text) {
  std::string result(text);
  if (result.empty()) return result;
  if (result[0] >= 'a' && result[0] <= 'z') result[0] = static_cast<char>(result[0] - 'a' + 'A');
  if (result.back() != '.') result += '.';
  return result;
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) result += separator;
    result += parts[i];
  }
  return result;
}

std::string AsciiLower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

bool IsPlainName(std::string_view text) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || c == '_'; };
  return !text.empty() && is_letter(text[0]) &&
         std::ranges::all_of(text, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

std::string Hex(std::string_view bytes) {
  static constexpr char kDigits[] = "0123456789abcdef";
  std::string result;
  for (const unsigned char byte : bytes) {
    result += kDigits[byte >> 4];
    result += kDigits[byte & 15];
  }
  return result;
}

std::string FromHex(std::string_view digits) {
  std::string result;
  for (size_t i = 0; i < digits.size(); i += 2) {
    unsigned byte = 0;
    const char* pair = digits.data() + i;
    if (i + 2 > digits.size() || std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) {
      throw Error(sqlstate::kDataCorrupted, Quoted(digits) + " is not hexadecimal");
    }
    result += static_cast<char>(byte);
  }
  return result;
}

std::string RandomBytes(size_t count) {
  std::random_device device("/dev/urandom");  // No seeded state, which a fork would copy.
  std::string result(count, 0);
  for (char& byte : result) byte = static_cast<char>(device());
  return result;
}

std::string UuidText(std::string_view bytes) {
  std::string text = Hex(bytes);
  for (const size_t position : {8, 13, 18, 23}) text.insert(position, 1, '-');
  return text;
}

std::string RandomUuid() {
  std::string bytes = RandomBytes(16);
  bytes[6] = static_cast<char>((bytes[6] & 0x0f) | 0x40);  // Version 4.
  bytes[8] = static_cast<char>((bytes[8] & 0x3f) | 0x80);
  return UuidText(bytes);
}

std::string_view Utf8Prefix(std::string_view text, size_t count) {
  for (size_t i = 0; i < text.size(); ++i) {
    const bool starts_character = (text[i] & 0xc0) != 0x80;
    if (!starts_character) continue;
    if (count == 0) return text.substr(0, i);
    --count;
  }
  return text;
}

std::string SomeOf(std::vector<std::string> names) {
  constexpr size_t kMostNamed = 10;
  const size_t more = names.size() - std::min(names.size(), kMostNamed);
  names.resize(names.size() - more);
  return Join(names, ", ") + (more > 0 ? ", and " + std::to_string(more) + " more" : "");
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.emplace_back(text);
  return parts;
}

}  // namespace firn
