#include "postgres/client/credentials.h"

#include <algorithm>

#include "common/text.h"
#include "common/url.h"
#include "postgres/client/rest_process.h"
#include "postgres/pg/option_list.h"
#include "postgres/pg/support.h"

namespace firn {
namespace {

constexpr char kStoreWrapper[] = "firn_store";

struct StoreOption {
  std::string_view name;
  Oid catalog;
  const char* property;
  std::string_view store;
  bool is_secret = false;  // A mapping without any secret gives no credentials.
};

constexpr StoreOption kStoreOptions[] = {
    {"location", ForeignServerRelationId, nullptr, ""},
    {"region", ForeignServerRelationId, "s3.region", "s3"},
    {"endpoint", ForeignServerRelationId, "s3.endpoint", "s3"},
    {"access_key_id", UserMappingRelationId, "s3.access-key-id", "s3"},
    {"secret_access_key", UserMappingRelationId, "s3.secret-access-key", "s3", true},
    {"session_token", UserMappingRelationId, "s3.session-token", "s3"},
    {"account_key", UserMappingRelationId, "adls.auth.shared-key.account.key", "azure", true},
    {"sas_token", UserMappingRelationId, "adls.sas-token", "azure", true},
    {"oauth_token", UserMappingRelationId, "gcs.oauth2.token", "gs", true}};

Keyring keyring;
Oid keyring_role = InvalidOid;  // Invalid once a server or a mapping has changed.
uint64_t keyring_changes = 0;
Keyring lent_keys;
Keyring vended_keys;

std::string_view StoreOf(std::string_view location) {
  return IsAzureScheme(SchemeOf(location)) ? "azure" : SchemeOf(location);
}

std::string LocationOf(const OptionList& server) { return CanonicalFolder(server.Get("location")); }

std::vector<ForeignServer*> StoreServers() {
  std::vector<ForeignServer*> servers;
  const Oid wrapper = Pg(get_foreign_data_wrapper_oid, kStoreWrapper, /*missing_ok=*/true);
  if (!OidIsValid(wrapper)) return servers;
  const OpenRelation catalog(ForeignServerRelationId, AccessShareLock);
  SysScanDesc scan = Pg(systable_beginscan, catalog.get(), Oid{InvalidOid}, false, Snapshot{}, 0, ScanKey{});
  while (HeapTuple tuple = Pg(systable_getnext, scan)) {
    const auto* row = static_cast<Form_pg_foreign_server>(GETSTRUCT(tuple));
    if (row->srvfdw != wrapper) continue;
    if (ForeignServer* server = Pg(GetForeignServerExtended, row->oid, bits16{FSV_MISSING_OK}))
      servers.push_back(server);
  }
  Pg(systable_endscan, scan);
  // Of two for one location, the older one counts.
  std::ranges::sort(servers, {}, &ForeignServer::serverid);
  return servers;
}

StoreCredentials KeyOfServer(const ForeignServer& server) {
  const OptionList shared = OptionList::From(server.options);
  const OptionList own = UserMappingOf(server);
  StoreCredentials key{LocationOf(shared), ToUtf8(server.servername)};
  bool has_secret = false;
  for (const StoreOption& option : kStoreOptions) {
    const std::string* value = (option.catalog == UserMappingRelationId ? own : shared).Find(option.name);
    if (value == nullptr || option.property == nullptr || option.store != StoreOf(key.location)) continue;
    key.properties[option.property] = *value;
    has_secret |= option.is_secret;
  }
  if (!has_secret) key.properties.clear();
  return key;
}

void CheckServerOptions(const OptionList& options) {
  const std::string location = SchemeOf(options.Get("location")).empty() ? "" : LocationOf(options);
  const std::string_view store = StoreOf(location);
  if ((store != "s3" && store != "gs" && store != "azure") || location.find_first_of("?#") != std::string::npos) {
    throw Error(sqlstate::kInvalidParameterValue,
                "the option \"location\" must be the URL of a bucket or a folder in it", {},
                "Give one such as 's3://bucket/warehouse'. It may start with s3://, gs://, az:// or abfss://.");
  }
  if (store != "s3" && options.items().size() > 1) {
    throw Error(sqlstate::kInvalidParameterValue, R"(the options "region" and "endpoint" are for S3 only)", {},
                "Leave them out.");
  }
  const std::string endpoint = options.Get("endpoint", "https://");
  if ((SchemeOf(endpoint) != "http" && SchemeOf(endpoint) != "https") ||
      endpoint.find_first_of("@?#") != std::string::npos) {
    throw Error(sqlstate::kInvalidParameterValue, "the option \"endpoint\" must be a plain http:// or https:// URL", {},
                "Credentials belong in a user mapping.");
  }
}

void CheckMappingOptions(const OptionList& options) {
  const auto has = [&](const char* name) { return options.Find(name) != nullptr; };
  const bool is_s3 = has("access_key_id") || has("secret_access_key") || has("session_token");
  if (is_s3 ? has("access_key_id") && has("secret_access_key") : !options.items().empty()) return;
  throw Error(sqlstate::kInvalidParameterValue, "the user mapping lacks credentials", {},
              "Give access_key_id and secret_access_key for S3, account_key or sas_token for Azure, or oauth_token for "
              "GCS.");
}

// No error quotes a value: a secret may have been put in the wrong place.
void CheckStoreOptions(const OptionList& options, Oid catalog) {
  std::vector<std::string> allowed;
  for (const StoreOption& option : kStoreOptions) {
    if (option.catalog == catalog) allowed.emplace_back(option.name);
  }
  if (catalog == ForeignTableRelationId) {
    throw Error(sqlstate::kWrongObjectType, "a server of firn_store holds credentials, and has no tables", {},
                "Use SERVER firn: the credentials are chosen by the table's path.");
  }
  for (const auto& [name, value] : options.items()) {
    if (std::ranges::count(allowed, name) == 0) {
      throw Error(
          sqlstate::kInvalidParameterValue, "unrecognized option " + Quoted(name), {},
          allowed.empty() ? "There are no options here." : "The options here are: " + Join(allowed, ", ") + ".");
    }
    if (value.empty() || std::ranges::any_of(value, [](unsigned char c) { return c < ' '; })) {
      throw Error(sqlstate::kInvalidParameterValue, "option " + Quoted(name) + " is empty or has a control character",
                  {}, "Look for a line break at its end, or leave the option out.");
    }
  }
  if (catalog == ForeignServerRelationId) CheckServerOptions(options);
  if (catalog == UserMappingRelationId) CheckMappingOptions(options);
}

}  // namespace

OptionList UserMappingOf(const ForeignServer& server) {
  OptionList own = OptionList::OfUserMapping(server.serverid, GetUserId());
  // Our workers run as the bootstrap superuser, who seldom has a mapping. But a REST worker is a user's.
  const bool is_our_worker = MyBgworkerEntry != nullptr &&
                             std::strcmp(MyBgworkerEntry->bgw_library_name, "pg_firn") == 0 &&
                             std::strcmp(MyBgworkerEntry->bgw_function_name, kRestWorkerFunction) != 0;
  return own.items().empty() && is_our_worker ? OptionList::OfUserMapping(server.serverid, server.owner) : own;
}

const Keyring& CurrentKeyring() {
  [[maybe_unused]] static const bool is_watching = [] {
    const auto forget = [](Datum, int, uint32) {
      keyring_role = InvalidOid;
      ++keyring_changes;
    };
    for (const int cache : {FOREIGNSERVEROID, USERMAPPINGOID}) CacheRegisterSyscacheCallback(cache, forget, 0);
    return true;
  }();
  if (keyring_role == GetUserId() || !IsTransactionState()) return keyring;
  const uint64_t changes_before = keyring_changes;
  Keyring keys = lent_keys;
  keys.insert(keys.end(), vended_keys.begin(), vended_keys.end());
  for (const ForeignServer* server : StoreServers()) keys.push_back(KeyOfServer(*server));
  keyring = std::move(keys);
  keyring_role = keyring_changes == changes_before ? GetUserId() : InvalidOid;
  return keyring;
}

LentCredentials::LentCredentials(std::string folder) {
  while (folder.ends_with('/')) folder.pop_back();
  const StoreCredentials* key = CredentialsFor(CurrentKeyring(), folder);
  if (key == nullptr || key->properties.empty()) return;
  lent_keys.push_back({std::move(folder), key->server, key->properties});
  has_key_ = true;
  keyring_role = InvalidOid;
}

LentCredentials::~LentCredentials() {
  if (!has_key_) return;
  lent_keys.pop_back();
  keyring_role = InvalidOid;
}

void UseVendedCredentials(StoreCredentials key) {
  std::erase_if(vended_keys, [&](const StoreCredentials& earlier) { return earlier.location == key.location; });
  vended_keys.push_back(std::move(key));
  keyring_role = InvalidOid;
}

void ForgetVendedCredentials() noexcept {
  if (!vended_keys.empty()) keyring_role = InvalidOid;
  vended_keys.clear();
}

const Keyring& LastKeyring() noexcept { return keyring; }

}  // namespace firn

extern "C" {
PG_FUNCTION_INFO_V1(firn_store_validator);
Datum firn_store_validator(PG_FUNCTION_ARGS) {
  List* options = untransformRelOptions(PG_GETARG_DATUM(0));
  firn::Enter([&] { firn::CheckStoreOptions(firn::OptionList::From(options), PG_GETARG_OID(1)); });
  PG_RETURN_VOID();
}
}
