#pragma once

// What a foreign table's options lead to: another engine's Iceberg table, or a user's files.

#include <optional>
#include <string>
#include <vector>

#include "postgres/table/file_options.h"
#include "protocol/external_messages.h"

namespace firn {

inline constexpr char kFieldIdOption[] = "field_id";
// Options of the table that we keep ourselves: what its path led to when it was last set.
inline constexpr char kTableUuidOption[] = "table_uuid";
inline constexpr char kSeenFieldsOption[] = "seen_fields";

// Read-only tables of a REST catalog are foreign tables of a server with this wrapper.
inline constexpr char kCatalogWrapper[] = "iceberg_catalog";
bool IsCatalogServer(const ForeignServer* server);
// Throws Error if there is none.
const ForeignServer& CatalogServerNamed(std::string_view name);
// How the current user reaches a table with these options.
protocol::CatalogEntry CatalogEntryOf(const ForeignServer& server, const OptionList& table);

// The format that the options or the path state. None if only the files' content can tell.
std::optional<FileFormat> StatedFormat(OptionList options);
// The same, but it throws Error for none.
FileFormat FormatOf(const OptionList& options);

// The URLs of the files that match. Throws Error if there is none.
std::vector<std::string> ListFiles(const std::string& pattern);

struct ExternalTable {
  std::string known_uuid;
  std::string seen_fields;
  protocol::DescribeRequest::Reply version;

  // Field ids mean nothing from one table to another.
  bool IsAnotherTable() const { return !known_uuid.empty() && known_uuid != version.uuid; }
};

// The version that the table's path leads to. It stays the same until ForgetExternalVersions ends the transaction.
ExternalTable DescribeExternal(Oid relid);
void ForgetExternalVersions();

// The column's option field_id.
std::optional<iceberg::FieldId> FieldIdOf(Oid relid, AttrNumber attnum);

iceberg::FieldId ParseFieldId(const std::string& text);

}  // namespace firn
