#include "engine/duck/errors.h"

#include <parquet/exception.h>
#include <parquet/file_reader.h>

#include "common/text.h"
#include "engine/data_files.h"
#include "engine/external/arrow_input.h"
#include "engine/memory_ceiling.h"

namespace firn::engine {
namespace {

std::string FirstLine(const std::string& text) { return text.substr(0, text.find('\n')); }

// Decodes every value of the file. The store's own errors pass through.
bool ArrowCanRead(DataFiles& files, const std::string& url) {
  constexpr int32_t kValuesAtOnce = 1024;
  try {
    const auto reader = parquet::ParquetFileReader::Open(ToArrowInput(files.Open(url, std::nullopt)));
    return parquet::ScanFileContents({}, kValuesAtOnce, reader.get()) == reader->metadata()->num_rows();
  } catch (const parquet::ParquetException&) {
    return false;
  }
}

}  // namespace

void ThrowThroughDuck(const Error& error) {
  throw duckdb::Exception({{"sqlstate", error.code}, {"detail", error.detail}, {"hint", error.hint}},
                          duckdb::ExceptionType::INVALID_INPUT, error.message);
}

Error FromDuckError(const duckdb::ErrorData& error) {
  const auto& extra = error.ExtraInfo();
  if (extra.contains("sqlstate"))
    return {extra.at("sqlstate"), error.RawMessage(), extra.at("detail"), extra.at("hint")};
  const std::string reason = Sentence(FirstLine(error.RawMessage()));
  switch (error.Type()) {
    case duckdb::ExceptionType::INTERRUPT:
      return {sqlstate::kQueryCanceled, "the request was cancelled"};
    case duckdb::ExceptionType::OUT_OF_MEMORY:
      return OutOfMemory(reason);
    case duckdb::ExceptionType::IO:
      return {reason.find("No space left") != std::string::npos ? sqlstate::kDiskFull : sqlstate::kIoError,
              "the engine could not read or write a file", reason,
              "Check the disk of the data directory, where it spills."};
    default:
      return {sqlstate::kInternalError, "the engine failed to run a query", reason,
              "This is a fault of pg_firn, and no data is harmed. SET firn.enable_pushdown = off may avoid it."};
  }
}

void RethrowFromFile(DataFiles& files, const std::string& url, const std::exception& caught) {
  const duckdb::ErrorData error(caught);
  const bool has_known_cause = error.ExtraInfo().contains("sqlstate") ||
                               error.Type() == duckdb::ExceptionType::INTERRUPT ||
                               error.Type() == duckdb::ExceptionType::OUT_OF_MEMORY;
  if (has_known_cause) throw;
  const std::string reason = FirstLine(error.RawMessage());
  if (!KeepingErrors([&] { return ArrowCanRead(files, url); })) ThrowThroughDuck(DamagedFile(url, reason));
  ThrowThroughDuck({sqlstate::kInternalError, "the engine failed while reading file " + Quoted(url), Sentence(reason),
                    "A second Parquet reader finds no damage in the file."});
}

}  // namespace firn::engine
