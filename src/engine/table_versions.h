#pragma once

// The requests that write a new metadata file for a table. Writing one commits nothing: it becomes the table's current
// version only when the backend commits the metadata pointer to it.

#include "engine/job.h"
#include "protocol/catalog_messages.h"
#include "protocol/maintenance_messages.h"

namespace firn::engine {

protocol::TableVersion CreateTable(Job& job, const protocol::CreateTableRequest& request);
protocol::TableVersion CommitTo(Job& job, const iceberg::TableMetadata& table, iceberg::FileChanges changes);
protocol::NumberVersionRequest::Reply NumberVersion(Job& job, const protocol::NumberVersionRequest& request);

// These three run during a statement, whose transaction may still roll back. A reader that takes the metadata file with
// the highest number must not find the result, so they write an unnumbered draft (iceberg::IsDraft). At commit,
// CommitTo or NumberVersion writes the numbered file.
protocol::TableVersion WriteBlankVersion(Job& job, protocol::BlankVersionRequest request);
protocol::TableVersion AlterTable(Job& job, const protocol::AlterTableRequest& request);
protocol::TableVersion ChangeHistory(Job& job, const protocol::HistoryRequest& request);
protocol::TableVersion CommitDraft(Job& job, const iceberg::TableMetadata& table, iceberg::FileChanges changes);

// Durably writes the table's metadata file and `dependencies`, its new manifests and manifest list.
protocol::TableVersion Save(Job& job, iceberg::TableMetadata table, std::vector<iceberg::NewFile> dependencies);
protocol::TableVersion VersionOf(const iceberg::TableMetadata& table);
// See TableVersion::unlogged_files.
std::vector<std::string> UnloggedFiles(const iceberg::TableMetadata& before, const iceberg::TableMetadata& after);

}  // namespace firn::engine
