#pragma once

// The requests that make a table's first version, or its next.

#include "postgres/rest/call.h"

namespace firn {

RestResponse CreateTable(const RestCall& call);
RestResponse RegisterGivenTable(const RestCall& call);
RestResponse CommitToTable(const RestCall& call);
RestResponse CommitToTables(const RestCall& call);

}  // namespace firn
