#include "postgres/table/file_options.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "common/text.h"
#include "common/url.h"
#include "postgres/pg/support.h"

namespace firn {
namespace {

// Each reader returns false for a bad value.
struct FileOption {
  const char* valid_values;
  bool (*read)(const std::string& value, FileOptions& options);
};

template <class Target, class Value>
bool Choose(const std::string& value, std::initializer_list<std::pair<const char*, Value>> choices, Target& target) {
  const auto found = std::ranges::find(choices, AsciiLower(value), &std::pair<const char*, Value>::first);
  if (found != choices.end()) target = found->second;
  return found != choices.end();
}

template <auto Member>
bool ReadCharacter(const std::string& value, FileOptions& options) {
  options.*Member = value == "\\t" ? '\t' : value[0];
  return (value.size() == 1 && value != "\n" && value != "\r") || value == "\\t";
}

template <auto Member>
bool ReadBoolean(const std::string& value, FileOptions& options) {
  bool truth = false;
  const bool is_valid = parse_bool(value.c_str(), &truth);
  options.*Member = truth;
  return is_valid;
}

bool ReadFormat(const std::string& value, FileOptions& options) {
  using enum FileFormat;
  return Choose<decltype(options.format), FileFormat>(value,
                                                      {{"parquet", kParquet},
                                                       {"csv", kCsv},
                                                       {"json", kJson},
                                                       {"jsonl", kJson},
                                                       {"iceberg", kIceberg},
                                                       {"text", kCopyText},
                                                       {"binary", kCopyBinary}},
                                                      options.format);
}

bool ReadEncoding(const std::string& value, FileOptions& options) {
  options.encoding = pg_char_to_encoding(value.c_str());
  if (!AsciiLower(value).starts_with("utf-16") && !AsciiLower(value).starts_with("utf16")) return options.encoding >= 0;
  options.encoding.reset();  // It is always detected.
  return true;
}

const std::map<std::string, FileOption, std::less<>>& Options() {
  static const std::map<std::string, FileOption, std::less<>> options = {
      {"format", {"parquet, csv or json", ReadFormat}},
      {"compression",
       {"none, gzip, zstd, bzip2, lz4 or snappy",
        [](const std::string& value, FileOptions& to) {
          return Choose<decltype(to.compression), const char*>(value,
                                                               {{"none", "uncompressed"},
                                                                {"gzip", "gzip"},
                                                                {"zstd", "zstd"},
                                                                {"bzip2", "bzip2"},
                                                                {"lz4", "lz4"},
                                                                {"snappy", "snappy"}},
                                                               to.compression);
        }}},
      {"header",
       {"true, false or match",
        [](const std::string& value, FileOptions& to) {
          to.header_must_match = AsciiLower(value) == "match";
          return ReadBoolean<&FileOptions::header>(to.header_must_match ? "true" : value, to);
        }}},
      {"delimiter", {"one ASCII character", ReadCharacter<&FileOptions::delimiter>}},
      {"quote", {"one ASCII character", ReadCharacter<&FileOptions::quote>}},
      {"escape", {"one ASCII character", ReadCharacter<&FileOptions::escape>}},
      {"null",
       {"",
        [](const std::string& value, FileOptions& to) {
          to.null = value;
          return true;
        }}},
      {"encoding", {"one of PostgreSQL's encodings, such as WIN1251", ReadEncoding}},
      {"decimal",
       {"'.' or ','",
        [](const std::string& value, FileOptions& to) {
          return Choose<decltype(to.decimal), char>(value, {{".", '.'}, {",", ','}}, to.decimal);
        }}},
      {"date_order",
       {"DMY or MDY",
        [](const std::string& value, FileOptions& to) {
          return Choose<decltype(to.day_first), bool>(value, {{"dmy", true}, {"mdy", false}}, to.day_first);
        }}},
      {"skip",
       {"a number of lines",
        [](const std::string& value, FileOptions& to) {
          const char* end = value.data() + value.size();
          return std::from_chars(value.data(), end, to.skip.emplace(-1)).ptr == end && to.skip >= 0;
        }}},
      {"skip_empty_rows", {"true or false", ReadBoolean<&FileOptions::skips_empty_rows>}},
      {"nanoseconds",
       {"error or truncate",
        [](const std::string& value, FileOptions& to) {
          return Choose<bool, bool>(value, {{"error", false}, {"truncate", true}}, to.cuts_nanoseconds);
        }}},
      {"auto_detect",
       {"true", [](const std::string& value, FileOptions& /*to*/) { return parse_bool(value.c_str(), nullptr); }}},
  };
  return options;
}

std::string EndingOf(std::string_view path) {
  const std::string_view name = FileNameOf(path);
  return name.find('.') == std::string_view::npos ? "" : AsciiLower(name.substr(name.rfind('.') + 1));
}

}  // namespace

bool FileOptions::Has(std::string_view name) { return Options().contains(name); }

FileOptions FileOptions::Take(OptionList& options) {
  FileOptions taken;
  for (const auto& [name, option] : Options()) {
    const std::string* value = options.Find(name);
    if (value != nullptr && !option.read(*value, taken)) throw InvalidOptionValue(name, *value, option.valid_values);
    options.Remove(name);
  }
  return taken;
}

std::optional<std::string> CompressionByName(const std::string& path) {
  static const std::map<std::string, std::string> codecs = {{"gz", "gzip"},   {"gzip", "gzip"}, {"zst", "zstd"},
                                                            {"zstd", "zstd"}, {"bz2", "bzip2"}, {"lz4", "lz4"}};
  const auto found = codecs.find(EndingOf(path));
  return found == codecs.end() ? std::nullopt : std::optional(found->second);
}

std::optional<FileFormat> FormatByName(const std::string& path) {
  using enum FileFormat;
  static const std::map<std::string, FileFormat> formats = {{"parquet", kParquet}, {"pq", kParquet}, {"csv", kCsv},
                                                            {"tsv", kCsv},         {"txt", kCsv},    {"json", kJson},
                                                            {"jsonl", kJson},      {"ndjson", kJson}};
  const std::string plain = CompressionByName(path) ? path.substr(0, path.rfind('.')) : path;
  const bool is_in_metadata = plain.substr(0, plain.rfind('/')).ends_with("/metadata");
  if (plain.ends_with(".metadata.json") || (is_in_metadata && plain.ends_with(".json"))) return kIceberg;
  const auto found = formats.find(EndingOf(plain));
  return found == formats.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace firn
