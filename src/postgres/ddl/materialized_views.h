#pragma once

// PostgreSQL fills a materialized view through a transient relation (rewrite.h). For one stored as Iceberg, that is a
// truncation and an insert into the view itself: one snapshot, with the earlier ones as its history.

#include "postgres/bridge/server.h"

namespace firn {

// Lives while PostgreSQL runs a utility statement, of any kind: VACUUM FULL makes a transient relation too, and the
// view's query may run statements of its own.
class ViewRefresh {
 public:
  // Throws Error for CONCURRENTLY on an Iceberg view.
  explicit ViewRefresh(const Node* statement);
  ViewRefresh(const ViewRefresh&) = delete;
  ViewRefresh& operator=(const ViewRefresh&) = delete;
  ~ViewRefresh();

  // A transient relation was made for Iceberg relation `relid`. If the innermost statement fills it, this empties it.
  static bool Begin(Oid relid);

  // The view that the innermost statement is filling, or InvalidOid.
  static Oid ViewToFill();

  // Throws Error if the plan reads an Iceberg view that has not been filled, or is being filled.
  static void CheckReadable(const PlannedStmt* statement);

 private:
  ViewRefresh* const outer_;
  bool fills_view_ = false;
  Oid view_ = InvalidOid;
};

// For the ways to change rows that go round the executor, which makes this check for the others.
void CheckNotMaterializedView(Oid relid);

}  // namespace firn
