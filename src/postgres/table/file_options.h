#pragma once

#include <optional>
#include <string>

#include "postgres/pg/option_list.h"

namespace firn {

enum class FileFormat : uint8_t { kIceberg, kParquet, kCsv, kJson, kCopyText, kCopyBinary };

// How to read or write a user's file. What is unset is detected. docs/files.md lists them.
struct FileOptions {
  // Takes the options that are about files, and leaves the others in `options`. Throws Error for a bad value.
  static FileOptions Take(OptionList& options);
  static bool Has(std::string_view name);

  std::optional<FileFormat> format;
  std::optional<std::string> compression;
  std::optional<bool> header;
  bool header_must_match = false;
  std::optional<char> delimiter;
  char quote = '"';
  std::optional<char> escape;
  std::string null;
  std::optional<std::string> default_marker;  // Only COPY sets it.
  std::optional<int> encoding;
  std::optional<char> decimal;
  std::optional<bool> day_first;
  std::optional<int> skip;
  bool skips_empty_rows = true;
  bool cuts_nanoseconds = false;
};

// What a path's ending says, in any letter case.
std::optional<FileFormat> FormatByName(const std::string& path);
std::optional<std::string> CompressionByName(const std::string& path);

}  // namespace firn
