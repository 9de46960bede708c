#pragma once

#include <string>
#include <string_view>

namespace firn::iceberg {

// How the paths that another engine recorded in a table become URLs of our stores.
struct Relocation {
  // The URL for a recorded path. One under `moved_from` is under `folder` now; any other only changes its spelling.
  // Throws Error if a table in a bucket names a local file: whoever writes the table could otherwise read the server's
  // disk.
  std::string Resolve(std::string_view path) const;

  // A suffix for cache keys. Parsed metadata holds resolved paths, so it cannot be shared between relocations.
  std::string CacheKey() const { return "\n" + folder + "\n" + moved_from + "\n" + store_mark; }

  std::string folder;      // Where the table is: the parent of its metadata folder.
  std::string moved_from;  // Empty if it was not moved.
  std::string store_mark;  // Goes before remote URLs, to select vended credentials. See AnyStore::Mount.
};

}  // namespace firn::iceberg
