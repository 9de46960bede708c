#include "common/error.h"

#include <new>
#include <utility>

#include "common/text.h"

namespace firn {

Error::Error(std::string code, std::string message, std::string detail, std::string hint)
    : code(std::move(code)), message(std::move(message)), detail(std::move(detail)), hint(std::move(hint)) {}

Error DamagedFile(std::string_view path, std::string_view reason) {
  return {sqlstate::kDataCorrupted, "file " + Quoted(path) + " is damaged", Sentence(reason),
          "Restore the file from a backup of the warehouse."};
}

Error ConcurrentUpdate(std::string detail) {
  return {sqlstate::kSerializationFailure, "could not serialize access due to concurrent update", std::move(detail),
          "Retry the transaction."};
}

Error InternalError(std::string message) { return {sqlstate::kInternalError, std::move(message)}; }

Error CurrentError() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {sqlstate::kOutOfMemory, "out of memory"};
  } catch (const std::exception& error) {
    return InternalError(error.what());
  } catch (...) {
    return InternalError("unknown exception");
  }
}

}  // namespace firn
