#include "postgres/catalog/owner.h"

#include <sys/stat.h>

#include "postgres/bridge/guard.h"

namespace firn {

std::string OwnerId() {
  // A base backup that is started normally has the same system identifier and timeline. But its files are new
  // ones, while the inode of PG_VERSION stays through restarts and new containers.
  struct stat marker{};
  if (stat("PG_VERSION", &marker) != 0) throw InternalError("could not stat PG_VERSION in the data directory");
  const std::string identity =
      std::format("{} {} {} {}", GetSystemIdentifier(), GetWALInsertionTimeLine(), MyDatabaseId, marker.st_ino);
  return std::format("{:016x}", hash_bytes_extended(reinterpret_cast<const unsigned char*>(identity.data()),
                                                    static_cast<int>(identity.size()), 0));
}

std::string FileTag() {
  const FullTransactionId transaction = Pg(GetTopFullTransactionId);
  return std::format("{}-{}", OwnerId(), U64FromFullTransactionId(transaction));
}

}  // namespace firn
