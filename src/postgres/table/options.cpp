#include "postgres/table/options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include <set>
#include "common/text.h"
#include "postgres/pg/support.h"
#include "postgres/settings/settings.h"

namespace firn {
namespace {

constexpr int64_t kMinTargetFileBytes = 1024;
constexpr int64_t kMaxTargetFileBytes = int64_t{64} << 30;

// Each reader returns false for a bad value.
struct Option {
  std::string_view name;
  const char* valid_values;
  bool (*read)(const std::string& value, TableOptions& options);
};

std::optional<int64_t> ParseCount(std::string_view text, std::string_view& rest) {
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  rest = text.substr(end - text.data());
  return error == std::errc() && count >= 0 ? std::optional(count) : std::nullopt;
}

bool ReadTargetFileSize(const std::string& value, TableOptions& options) {
  static const std::map<std::string, int> shifts = {{"", 0}, {"b", 0}, {"kb", 10}, {"mb", 20}, {"gb", 30}};
  std::string_view unit;
  const auto count = ParseCount(value, unit);
  const auto shift = shifts.find(AsciiLower(unit.substr(unit.starts_with(' ') ? 1 : 0)));
  if (!count || shift == shifts.end() || *count > kMaxTargetFileBytes >> shift->second) return false;
  options.design.properties[iceberg::kTargetFileSizeProperty] = std::to_string(*count << shift->second);
  return *count << shift->second >= kMinTargetFileBytes;
}

bool ReadMaxSnapshotAge(const std::string& value, TableOptions& options) {
  std::string_view rest;
  const auto seconds = ParseCount(value, rest);
  if (!seconds || !rest.empty() || *seconds > INT32_MAX) return false;
  options.max_snapshot_age = seconds;
  // Java's library takes this property to be positive.
  options.design.properties[iceberg::kMaxSnapshotAgeProperty] = std::to_string(std::max<int64_t>(*seconds * 1000, 1));
  return true;
}

bool ReadCompression(const std::string& value, TableOptions& options) {
  const std::string codec = AsciiLower(value) == "none" ? "uncompressed" : AsciiLower(value);
  options.design.properties[iceberg::kCompressionProperty] = codec;
  return std::set<std::string>{"zstd", "snappy", "gzip", "lz4", "lz4_raw", "brotli", "uncompressed"}.contains(codec);
}

bool ReadFlushInterval(const std::string& value, TableOptions& options) {
  ErrorSaveContext errors{T_ErrorSaveContext};
  Datum parsed = 0;
  if (!Pg(DirectInputFunctionCallSafe, interval_in, ToServerText(value), Oid{InvalidOid}, -1, AsNode(&errors), &parsed))
    return false;
  const Interval& interval = *DatumGetIntervalP(parsed);
  const double days = interval.month * double{DAYS_PER_MONTH} + interval.day;
  const double milliseconds = days * SECS_PER_DAY * 1000 + static_cast<double>(interval.time) / 1000;
  if (milliseconds < 1 || milliseconds > DAYS_PER_YEAR * SECS_PER_DAY * 1000) return false;
  options.flush_interval_ms = static_cast<int64_t>(milliseconds);
  return true;
}

constexpr std::array<Option, 14> kOptions = {{
    {"location", "an absolute path or a URL",
     [](const std::string& value, TableOptions& options) {
       options.location = value;
       return !value.empty();
     }},
    {"partition_by", "",
     [](const std::string& value, TableOptions& options) {
       options.design.partition_by = iceberg::ParsePartitionBy(value);
       return true;
     }},
    {"sort_by", "",
     [](const std::string& value, TableOptions& options) {
       options.design.sort_by = iceberg::ParseSortBy(value);
       return true;
     }},
    {"format_version", "2 or 3",
     [](const std::string& value, TableOptions& options) {
       options.design.format_version = value == "3" ? 3 : 2;
       return value == "2" || value == "3";
     }},
    {"target_file_size", "a size from '1kB' to '64GB'", ReadTargetFileSize},
    {"compression", "zstd, snappy, gzip, lz4, brotli or none", ReadCompression},
    {"out_of_range_values", "error or clamp",
     [](const std::string& value, TableOptions& options) {
       options.clamp = AsciiLower(value) == "clamp";
       return options.clamp || AsciiLower(value) == "error";
     }},
    {"max_snapshot_age", "a whole number of seconds, 0 or more", ReadMaxSnapshotAge},
    {"autovacuum_enabled", "true or false",
     [](const std::string& value, TableOptions& options) { return parse_bool(value.c_str(), &options.autovacuum); }},
    {kWriteBufferOption, "true or false",
     [](const std::string& value, TableOptions& options) { return parse_bool(value.c_str(), &options.write_buffer); }},
    {"flush_interval", "an interval from '1 ms' to '1 year'", ReadFlushInterval},
    {kTimeColumnOption, "the name of a date or timestamp column",
     [](const std::string& value, TableOptions& options) {
       options.time_column = value;
       return !value.empty();
     }},
    {kCatalogOption, "the name of a foreign server",
     [](const std::string& value, TableOptions& options) {
       options.catalog = value;
       return !value.empty();
     }},
    {kReadOnlyOption, "true or false",
     [](const std::string& value, TableOptions& options) { return parse_bool(value.c_str(), &options.is_read_only); }},
}};

// PostgreSQL reads these itself, and they apply to the write buffer.
bool IsHeapOption(std::string_view name) {
  static const std::set<std::string_view> names = {"fillfactor", "toast_tuple_target", "parallel_workers",
                                                   "log_autovacuum_min_duration", "user_catalog_table"};
  static constexpr std::array kFamilies = {"vacuum_", "autovacuum_vacuum_", "autovacuum_analyze_", "autovacuum_freeze_",
                                           "autovacuum_multixact_"};
  return names.contains(name) ||
         std::ranges::any_of(kFamilies, [&](const char* start) { return name.starts_with(start); });
}

// CatalogEntryOf reads these.
constexpr std::array kRemoteOptions = {"catalog_name", "catalog_namespace", "catalog_table_name", "table_uuid"};

bool IsRemoteOption(std::string_view name) { return std::ranges::find(kRemoteOptions, name) != kRemoteOptions.end(); }

void CheckRemoteOptions(const OptionList& list, const TableOptions& options) {
  for (const auto& [name, value] : list.items()) {
    if (options.is_remote() || (!IsRemoteOption(name) && name != kReadOnlyOption)) continue;
    throw Error(sqlstate::kInvalidParameterValue, "option " + Quoted(name) + " is for tables in a REST catalog", {},
                "Name one with the option catalog.");
  }
  if (!options.is_remote() || !options.write_buffer) return;
  throw Error(sqlstate::kFeatureNotSupported,
              "a table in a REST catalog cannot have a write buffer, a key or a foreign key, or be published",
              "Other engines write to it without asking PostgreSQL.",
              "Keep the table in PostgreSQL, and share it through pg_firn's own REST catalog.");
}

const Option* FindOption(std::string_view name) {
  const auto* found = std::ranges::find(kOptions, name, &Option::name);
  return found == kOptions.end() ? nullptr : found;
}

}  // namespace

void KeepIcebergOptions(OptionList& list) {
  for (const auto& [name, value] : std::vector(list.items())) {
    if (FindOption(name) == nullptr && !IsHeapOption(name) && !IsRemoteOption(name)) list.Remove(name);
  }
}

void KeepHeapOptions(OptionList& list) {
  for (const Option& option : kOptions) {
    if (option.name != "autovacuum_enabled") list.Remove(option.name);
  }
  for (const char* name : kRemoteOptions) list.Remove(name);
}

void AddDefaultOptions(OptionList& list) {
  // So that an index brings none.
  if (list.Find(kCatalogOption) != nullptr) list.Set(kWriteBufferOption, list.Get(kWriteBufferOption, "false"));
  // pg_upgrade must make each table as it was.
  const bool gets_buffer = list.Find(kTimeColumnOption) != nullptr || (NewTablesGetWriteBuffer() && !IsBinaryUpgrade);
  if (gets_buffer && list.Find(kWriteBufferOption) == nullptr) list.Set(kWriteBufferOption, "true");
}

void CheckOptionName(const std::string& name) {
  if (FindOption(name) != nullptr || IsHeapOption(name) || IsRemoteOption(name)) return;
  std::vector<std::string> names;
  names.reserve(kOptions.size());
  for (const Option& option : kOptions) names.emplace_back(option.name);
  const std::string hint = "The options are " + Join(names, ", ") + ".";
  throw Error(sqlstate::kInvalidParameterValue, "unrecognized option " + Quoted(name) + " for an Iceberg table",
              "Heap's own options, such as fillfactor, are accepted too.", hint);
}

void CheckHeapOptions(OptionList list) {
  KeepHeapOptions(list);
  CheckAsPostgresWould(list, RELKIND_RELATION);
}

void CheckAsPostgresWould(const OptionList& list, char relkind) {
  List* definitions = list.ToDefinitions();
  Pg([&] { heap_reloptions(relkind, transformRelOptions(0, definitions, nullptr, nullptr, true, false), true); });
}

bool IsToastOption(const DefElem* option) {
  return option->defnamespace != nullptr && std::string_view(option->defnamespace) == "toast";
}

bool IsTiered(Oid relid) { return OptionList::Of(relid).Find(kTimeColumnOption) != nullptr; }

void CheckNotTiered(Oid relid, const char* action) {
  if (!IsTiered(relid)) return;
  throw Error(sqlstate::kFeatureNotSupported,
              std::format("cannot {} table {}, which is tiered in place", action, TableName(relid)),
              "Its Iceberg versions hold only the rows that had been archived by then.",
              "Use SQL on the table itself.");
}

bool IsRemote(Oid relid) { return OptionList::Of(relid).Find(kCatalogOption) != nullptr; }

void CheckNotRemote(Oid relid, const char* action) {
  if (!IsRemote(relid)) return;
  throw Error(sqlstate::kFeatureNotSupported,
              std::format("cannot {} table {}, which is in a REST catalog", action, TableName(relid)),
              "Its history and its files are that catalog's to manage.",
              "Use the engine that maintains it, or copy its rows to a table of this database.");
}

TableOptions TableOptions::Parse(const OptionList& list) {
  TableOptions options;
  options.design.properties = {{iceberg::kTargetFileSizeProperty, std::nullopt},
                               {iceberg::kCompressionProperty, "zstd"},
                               {iceberg::kMaxSnapshotAgeProperty, std::nullopt}};
  for (const auto& [name, value] : list.items()) {
    CheckOptionName(name);
    if (IsHeapOption(name) || IsRemoteOption(name)) continue;
    const Option& option = *FindOption(name);
    if (option.read(value, options)) continue;
    throw InvalidOptionValue(name, value, option.valid_values);
  }
  if (options.is_tiered() && (!options.write_buffer || options.clamp)) {
    throw Error(sqlstate::kInvalidParameterValue,
                "a table that is tiered in place needs its write buffer, and clamps no value",
                "That buffer is its heap, which also keeps the rows that Iceberg cannot hold.",
                "Leave write_buffer and out_of_range_values as they are.");
  }
  CheckRemoteOptions(list, options);
  return options;
}

}  // namespace firn
