#include "engine/duck/errors.h"

#include <algorithm>

#include "common/text.h"

namespace firn::engine {

void ThrowThroughDuck(const Error& error) {
  throw duckdb::Exception({{"sqlstate", error.code}, {"detail", error.detail}, {"hint", error.hint}},
                          duckdb::ExceptionType::INVALID_INPUT, error.message);
}

Error FromDuckError(const duckdb::ErrorData& error) {
  const auto& extra = error.ExtraInfo();
  if (extra.contains("sqlstate"))
    return {extra.at("sqlstate"), error.RawMessage(), extra.at("detail"), extra.at("hint")};
  const std::string reason = Sentence(error.RawMessage().substr(0, error.RawMessage().find('\n')));
  switch (error.Type()) {
    case duckdb::ExceptionType::INTERRUPT:
      return {sqlstate::kQueryCanceled, "the request was cancelled"};
    case duckdb::ExceptionType::OUT_OF_MEMORY:
      return {sqlstate::kOutOfMemory, "the engine ran out of memory", reason, "Raise firn.memory_limit."};
    case duckdb::ExceptionType::IO:
      return {reason.find("No space left") != std::string::npos ? sqlstate::kDiskFull : sqlstate::kIoError,
              "the engine could not read or write a file", reason,
              "Check the disk of the data directory, where it spills."};
    case duckdb::ExceptionType::INVALID:
    case duckdb::ExceptionType::INVALID_INPUT:
      return {sqlstate::kDataCorrupted, "could not read a Parquet file", reason,
              "Restore the file from a backup of the warehouse."};
    default:
      return {sqlstate::kInternalError, "the engine failed to run a query", reason};
  }
}

void RethrowNaming(const std::string& url, const std::exception& caught) {
  using enum duckdb::ExceptionType;
  const duckdb::ErrorData error(caught);
  const auto signs_of_damage = {INVALID, INVALID_INPUT, INTERNAL, OUT_OF_RANGE, SERIALIZATION};
  if (error.ExtraInfo().contains("sqlstate") || std::ranges::count(signs_of_damage, error.Type()) == 0) throw;
  ThrowThroughDuck(DamagedFile(url, error.RawMessage().substr(0, error.RawMessage().find('\n'))));
}

}  // namespace firn::engine
