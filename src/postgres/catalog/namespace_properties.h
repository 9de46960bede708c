#pragma once

// What clients of the REST catalog have noted about a schema. PostgreSQL makes no use of it.

#include <map>
#include <string>

#include "postgres/pg/server.h"

namespace firn {

using NamespaceProperties = std::map<std::string, std::string>;

NamespaceProperties FindNamespaceProperties(Oid schema);
// The caller holds a lock on the schema that keeps others from changing them.
void ReplaceNamespaceProperties(Oid schema, const NamespaceProperties& properties);

}  // namespace firn
