#include "iceberg/relocation.h"

#include "common/error.h"
#include "common/text.h"
#include "common/url.h"

namespace firn::iceberg {

std::string Relocation::Resolve(std::string_view path) const {
  const std::string_view prefix = std::string_view(moved_from).substr(0, moved_from.find_last_not_of('/') + 1);
  if (!moved_from.empty() && path.starts_with(prefix) && path.substr(prefix.size()).starts_with('/')) {
    return folder + std::string(path.substr(prefix.size()));
  }
  // A "+" in the scheme would pass for a store mark, and so could select another table's credentials.
  if (SchemeOf(path).find('+') != std::string_view::npos) {
    throw Error(sqlstate::kFeatureNotSupported,
                "file " + Quoted(path) + " is in a kind of store that is not supported");
  }
  if (!IsLocal(path)) return store_mark + CanonicalUrl(path);
  if (!IsLocal(folder)) {
    throw Error(sqlstate::kInsufficientPrivilege, "a table in a bucket cannot use the local file " + Quoted(path), {},
                "If the table was copied there, give its old location as the option moved_from.");
  }
  return CanonicalUrl(path);
}

}  // namespace firn::iceberg
