#pragma once

// Sources of rows that pg_firn reads but does not own: other engines' Iceberg tables, and plain Parquet files.

#include <string>
#include <variant>
#include <vector>

#include "common/fields.h"

namespace firn::protocol {

// Another engine's table, by its metadata file or by a folder that has a version hint.
struct TablePath {
  std::string path;
  std::string moved_from;  // The table's old location, if it was copied here. See iceberg::Relocation.
  FIRN_FIELDS(path, moved_from)
};

// For AWS's Signature Version 4, which Glue and S3 Tables ask for. Requests are not signed if `service` is empty.
struct RequestSigning {
  std::string service;
  std::string region;
  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;
  FIRN_FIELDS(service, region, access_key_id, secret_access_key, session_token)
};

// How to reach a REST catalog, and as whom.
struct CatalogAccess {
  std::string endpoint;
  std::string warehouse;
  std::string oauth_endpoint;
  std::string scope;
  std::string client_id;
  std::string client_secret;
  std::string token;
  RequestSigning signing;
  FIRN_FIELDS(endpoint, warehouse, oauth_endpoint, scope, client_id, client_secret, token, signing)
};

// A table in a REST catalog.
struct CatalogEntry {
  CatalogAccess catalog;
  std::string name_space;  // With dots between its levels.
  std::string name;
  bool wants_credentials = true;  // Asks the catalog for vended credentials.
  bool may_be_local = false;      // Whether the catalog may point to the server's own disk.
  std::string metadata_location;  // Empty for the latest.
  FIRN_FIELDS(catalog, name_space, name, wants_credentials, may_be_local, metadata_location)
};

// Parquet files that belong to no table.
struct ParquetFiles {
  std::vector<std::string> urls;
  bool cuts_nanoseconds = false;  // Truncates nanoseconds to microseconds, instead of raising an error.
  FIRN_FIELDS(urls, cuts_nanoseconds)
};

using ExternalSource = std::variant<TablePath, CatalogEntry, ParquetFiles>;

}  // namespace firn::protocol
