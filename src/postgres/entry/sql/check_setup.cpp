// firn.check_setup: tries what a first table needs, in order, and reports failures as rows.

#include <array>

#include "common/text.h"
#include "common/url.h"
#include "common/version.h"
#include "postgres/catalog/owner.h"
#include "postgres/catalog/records.h"
#include "postgres/client/credentials.h"
#include "postgres/client/engine_call.h"
#include "postgres/pg/privileges.h"
#include "postgres/pg/sql.h"
#include "postgres/pg/sql_function.h"
#include "postgres/settings/settings.h"

namespace firn {
namespace {

constexpr std::array kSetupSteps = {"extension", "engine", "location", "write", "read", "list", "delete"};

// The steps' rows, each after the one before.
class SetupReport {
 public:
  void Pass(const std::string& detail) { Add(true, detail, {}); }

  void Fail(const Error& error) {
    Add(false, Sentence(error.message) + (error.detail.empty() ? "" : " " + error.detail),
        error.hint.empty() ? Call::Value{} : error.hint);
  }

  std::vector<std::vector<Call::Value>> Finish() && {
    while (rows_.size() < kSetupSteps.size()) Add({}, std::string("Not tried."), {});
    return std::move(rows_);
  }

 private:
  void Add(const Call::Value& is_ok, const std::string& detail, const Call::Value& hint) {
    rows_.push_back({std::string(kSetupSteps.at(rows_.size())), is_ok, detail, hint});
  }

  std::vector<std::vector<Call::Value>> rows_;
};

void CheckExtensionVersion(SetupReport& report) {
  const std::string installed =
      QueryRows("SELECT extversion FROM pg_catalog.pg_extension WHERE extname OPERATOR(pg_catalog.=) 'pg_firn'")
          .at(0)
          .at(0);
  if (installed == ReleaseName())
    return report.Pass(std::format("Version {}, on PostgreSQL {}.", installed, PG_MAJORVERSION));
  report.Fail(
      {sqlstate::kNotInPrerequisiteState,
       std::format("this database has version {}, but the server has loaded {}", installed, ReleaseName()),
       {},
       "Restart the server if you have just installed another version, then run ALTER EXTENSION pg_firn UPDATE."});
}

void CheckEngine(SetupReport& report) {
  const auto call = StartQuery({.sql = "SELECT version()"});
  std::string duckdb;
  for (protocol::Batch batch; call->ReceiveBatch(batch);) duckdb = batch.columns.at(0).BytesAt(0);
  report.Pass(std::format("Version {}, with DuckDB {}.", ReleaseName(), duckdb));
}

std::string DescribeCredentials(const std::string& url) {
  if (IsLocal(url)) return "as the server's operating system user";
  const StoreCredentials* key = CredentialsFor(CurrentKeyring(), url);
  return key == nullptr ? "with the credentials of the server's environment"
                        : "with a user mapping of server " + Quoted(key->server);
}

void CheckStore(const std::string& location, SetupReport& report) {
  if (location.empty()) {
    throw Error(sqlstate::kNotInPrerequisiteState, "no location is set for Iceberg tables", {},
                "Run ALTER SYSTEM SET firn.default_location_prefix = '/srv/warehouse', or with an s3:// URL, and then "
                "SELECT pg_reload_conf().");
  }
  const auto probe = AskEngine(protocol::ProbeStoreRequest{location}, {});
  using Step = protocol::ProbeStoreRequest::Step;
  const std::pair<Step, std::string> steps[] = {
      {Step::kLocation, std::format("{}, {}.", probe.url, DescribeCredentials(probe.url))},
      {Step::kWrite, "Wrote a small file."},
      {Step::kRead, "Read it back."},
      {Step::kList, "Found it in its folder."},
      {Step::kDelete, "Deleted it."}};
  for (const auto& [step, detail] : steps) {
    if (probe.failure && step == probe.last_step) break;
    report.Pass(detail);
  }
  if (probe.failure) report.Fail(*probe.failure);
}

// This step has a row only if it fails, since programs count on a sound setup's seven.
std::optional<std::vector<Call::Value>> CheckOwnership() {
  if (RecoveryInProgress()) return std::nullopt;  // A standby deletes nothing anyway.
  const std::string owner = OwnerId();
  std::vector<std::string> names;
  for (const Oid relid : AllIcebergTables()) {
    const std::optional<Definition> table = FindDefinition(relid);
    if (table && table->owner != owner && table->owner != kNoOwner && table->owner != kCatalogsOwn)
      names.push_back(QualifiedName(relid));
  }
  if (names.empty()) return std::nullopt;
  return std::vector<Call::Value>{
      std::string("ownership"), false,
      std::format("This database does not own {}, so it deletes none of their files. It is a copy, a restored backup, "
                  "a promoted standby or an upgrade of the one that made them.",
                  SomeOf(names)),
      std::string(kNotOwnedHint) + " Otherwise run SELECT firn.adopt(copy => true)."};
}

Datum CheckSetup(const Call& call) {
  if (!call.IsNull(0)) CheckMayWrite(call.Text(0));
  SetupReport report;
  CheckExtensionVersion(report);
  try {
    CheckEngine(report);
    CheckStore(call.IsNull(0) ? DefaultLocationPrefix() : call.Text(0), report);
  } catch (const Error& error) {
    report.Fail(error);
  }
  std::vector<std::vector<Call::Value>> rows = std::move(report).Finish();
  if (auto failure = CheckOwnership()) rows.push_back(*std::move(failure));
  return call.ReturnRows(rows);
}

}  // namespace
}  // namespace firn

FIRN_SQL_FUNCTION(check_setup, CheckSetup)
