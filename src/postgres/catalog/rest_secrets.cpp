#include "postgres/catalog/rest_secrets.h"

#include "common/text.h"
#include "postgres/catalog/catalog_table.h"
#include "protocol/rest_messages.h"

namespace firn {
namespace {

constexpr char kRestSecrets[] = "rest_secret_records";
constexpr size_t kSecretIdDigits = 16;

enum SecretColumn : uint8_t { kSecretId, kSecretHash, kSecretDatabase, kSecretRole };

// A secret is random, so unlike a password it needs neither salt nor a slow hash.
std::string HashOfSecret(const std::string& secret) {
  const bytea* hash = Pg([&] {
    const text* bytes = cstring_to_text_with_len(secret.data(), static_cast<int>(secret.size()));
    return DatumGetByteaP(DirectFunctionCall1(sha256_bytea, PointerGetDatum(bytes)));
  });
  return Hex({VARDATA_ANY(hash), VARSIZE_ANY_EXHDR(hash)});
}

std::optional<CatalogTable::Row> FindSecret(const std::string& id) {
  std::optional<CatalogTable::Row> found;
  CatalogTable(kRestSecrets, AccessShareLock).Scan(id, [&](const CatalogTable::Row& row, HeapTuple) {
    found = row;
    return false;
  });
  return found;
}

}  // namespace

std::string AddRestSecret(Oid role) {
  std::string secret = protocol::RestLogin{MyDatabaseId, role}.NewSecret();
  const std::string hash = HashOfSecret(secret);
  CatalogTable(kRestSecrets, RowExclusiveLock)
      .Insert({hash.substr(0, kSecretIdDigits), hash, int64_t{MyDatabaseId}, int64_t{role},
               int64_t{GetCurrentTimestamp()}});
  return secret;
}

bool IsRestSecret(const std::string& secret) {
  const std::string hash = HashOfSecret(secret);
  const auto row = FindSecret(hash.substr(0, kSecretIdDigits));
  return row && TextAt(*row, kSecretHash) == hash;
}

std::optional<Oid> FindRoleOfRestSecret(const std::string& id) {
  const auto row = FindSecret(id);
  return row ? std::optional(static_cast<Oid>(NumberAt(*row, kSecretRole))) : std::nullopt;
}

void RemoveRestSecret(const std::string& id) {
  const CatalogTable secrets(kRestSecrets, RowExclusiveLock);
  secrets.Scan(id, [&](const CatalogTable::Row&, HeapTuple tuple) {
    Pg(CatalogTupleDelete, secrets.relation(), &tuple->t_self);
    return false;
  });
}

}  // namespace firn
