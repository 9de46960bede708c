#pragma once

// SQL that the extension runs in the user's name.

#include <string>

#include "postgres/bridge/support.h"

namespace firn {

// Rows go to `destination`, if there is one.
void ExecuteSql(const std::string& sql, DestReceiver* destination = nullptr);

// One statement, not yet analyzed.
RawStmt* ParseSql(const std::string& sql);

std::string SqlLiteral(const std::string& text);

// These mean the same on any search path.
std::string QualifiedName(Relation relation);
std::string QualifiedTypeName(Oid type, int32 typmod);

}  // namespace firn
