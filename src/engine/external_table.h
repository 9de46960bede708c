#pragma once

#include "engine/engine.h"
#include "protocol/messages.h"

namespace firn::engine {

// Another engine's table. `path` is a metadata file, or a table's folder that has a version hint.
iceberg::TablePointer OpenExternalTable(Engine& engine, const std::string& path, const std::string& moved_from);

// The committed version of the table that a view shows, which has one.
iceberg::TablePointer OpenTable(Engine& engine, const protocol::TableView& view);

}  // namespace firn::engine
