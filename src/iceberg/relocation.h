#pragma once

#include <string>
#include <string_view>

namespace firn::iceberg {

// How the paths that another engine recorded in a table become URLs of our stores.
struct Relocation {
  // Paths under `moved_from` are under `folder` now. Others only change their spelling.
  // Throws Error for a local file named by a table in a bucket, which would give its writer the server's disk.
  std::string Resolve(std::string_view path) const;

  // Tells apart what was parsed under different relocations.
  std::string CacheKey() const { return "\n" + folder + "\n" + moved_from + "\n" + store_mark; }

  std::string folder;      // Where the table is: the parent of its metadata folder.
  std::string moved_from;  // Empty if it was not moved.
  std::string store_mark;  // Goes before remote URLs, to pick the credentials that its catalog gave.
};

}  // namespace firn::iceberg
