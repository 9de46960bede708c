#include "iceberg/relocation.h"

#include "common/error.h"
#include "common/text.h"

namespace firn::iceberg {

std::string Relocation::Resolve(std::string_view path) const {
  const std::string_view prefix = std::string_view(moved_from).substr(0, moved_from.find_last_not_of('/') + 1);
  if (!moved_from.empty() && path.starts_with(prefix) && path.substr(prefix.size()).starts_with('/')) {
    return folder + std::string(path.substr(prefix.size()));
  }
  if (path.starts_with("s3a://") || path.starts_with("s3n://")) return "s3" + std::string(path.substr(3));
  if (!path.starts_with('/') && !path.starts_with("file:/")) return std::string(path);
  if (!folder.starts_with("file:")) {
    throw Error(sqlstate::kInsufficientPrivilege, "a table in a bucket cannot use the local file " + Quoted(path), {},
                "If the table was copied there, give its old location as the option moved_from.");
  }
  path.remove_prefix(path.find('/'));
  while (path.starts_with("//")) path.remove_prefix(1);
  return "file://" + std::string(path);
}

}  // namespace firn::iceberg
