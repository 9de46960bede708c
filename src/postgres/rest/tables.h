#pragma once

#include "postgres/rest/call.h"

namespace firn {

RestResponse ListTables(const RestCall& call);
RestResponse LoadTable(const RestCall& call);
RestResponse TableExists(const RestCall& call);
RestResponse RenameTable(const RestCall& call);
RestResponse DropTable(const RestCall& call);

// The protocol's LoadTableResult, for that version. It never has credentials.
RestResponse VersionResponse(const std::string& metadata_location, bool only_named_snapshots = false);

// Throws unless a new table can have that name. Returns its schema.
Oid CheckNameIsFree(const TableIdentifier& table);

}  // namespace firn
