#include "postgres/catalog/owner.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <array>

#include "postgres/pg/guard.h"

namespace firn {

namespace {

// Returns 0 if the file system keeps no birth times. The C library that we build against has no statx yet.
int64_t BirthTime(const char* path) {
#if defined(__x86_64__)
  constexpr long kStatx = 332;
#else
  constexpr long kStatx = 291;
#endif
  constexpr uint64_t kBirthMask = 0x800;
  std::array<uint64_t, 32> status{};  // The mask comes first, and the birth time's seconds and nanoseconds at byte 80.
  if (syscall(kStatx, AT_FDCWD, path, 0, kBirthMask, status.data()) != 0 || (status[0] & kBirthMask) == 0) return 0;
  return static_cast<int64_t>(status[10] * 1'000'000'000 + (status[11] & 0xffffffff));
}

}  // namespace

std::string OwnerId() { return OwnerIdOf(MyDatabaseId); }

std::string OwnerIdOf(Oid database) {
  // A base backup that is started normally has the same system identifier and timeline. But its files are new
  // ones, while the inode and birth time of PG_VERSION stay through restarts and new containers.
  struct stat marker{};
  if (stat("PG_VERSION", &marker) != 0) throw InternalError("could not stat PG_VERSION in the data directory");
  const std::string identity = std::format("{} {} {} {} {}", GetSystemIdentifier(), GetWALInsertionTimeLine(), database,
                                           marker.st_ino, BirthTime("PG_VERSION"));
  return std::format("{:016x}", hash_bytes_extended(reinterpret_cast<const unsigned char*>(identity.data()),
                                                    static_cast<int>(identity.size()), 0));
}

Error NotOwned(const char* code, std::string message, const std::string& owner) {
  if (owner == kNoOwner) {
    return {code, std::move(message), "It was registered, and has not been adopted.",
            "Once no other catalog has the table, pass it to firn.adopt."};
  }
  return {code, std::move(message),
          "This one is a copy, a restored backup or a promoted standby of the one that made the table.", kNotOwnedHint};
}

std::string FileTag() {
  const FullTransactionId transaction = Pg(GetTopFullTransactionId);
  return std::format("{}-{}", OwnerId(), U64FromFullTransactionId(transaction));
}

}  // namespace firn
