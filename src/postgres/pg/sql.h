#pragma once

// SQL that the extension runs in the user's name.

#include <string>
#include <vector>

#include "postgres/pg/support.h"

namespace firn {

// Rows go to `destination`, if there is one. Returns how many it changed.
uint64_t ExecuteSql(const std::string& sql, DestReceiver* destination = nullptr);

// For a query with few rows. The values are as printed, and NULL is empty.
std::vector<std::vector<std::string>> QueryRows(const std::string& sql);

// One statement, not yet analyzed.
RawStmt* ParseSql(const std::string& sql);

std::string SqlLiteral(const std::string& text);

// These mean the same on any search path.
std::string QualifiedName(Relation relation);
std::string QualifiedName(Oid relid);
std::string QualifiedTypeName(Oid type, int32 typmod);

}  // namespace firn
