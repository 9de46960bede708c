#pragma once

// Snapshot expiry, and the only code that deletes files which were once committed.
//
// A query with an old snapshot may still read a file that the current version no longer refers to, and only the backend
// knows when none can. So PlanExpiry and Sweep just list files; the backend queues them, and asks for DeleteFiles or
// DeleteTable later (docs/maintenance.md). Files outside the table's folder may be someone else's, and are never
// deleted.

#include "engine/job.h"
#include "protocol/maintenance_messages.h"

namespace firn::engine {

protocol::PlanExpiryRequest::Reply PlanExpiry(Job& job, const protocol::PlanExpiryRequest& request);
protocol::ExpireRequest::Reply Expire(Job& job, const protocol::ExpireRequest& request);
std::vector<std::string> Sweep(Job& job, const protocol::SweepRequest& request);
int64_t DeleteFiles(Job& job, const protocol::DeleteFilesRequest& request);
protocol::DeleteTableRequest::Reply DeleteTable(Job& job, const protocol::DeleteTableRequest& request);
// For a folder that no database has any record of.
void DeleteFolder(Job& job, const std::string& folder);
void Evict(Job& job, const protocol::EvictRequest& request);

}  // namespace firn::engine
