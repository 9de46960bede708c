#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "common/fields.h"

namespace firn {

// The SQLSTATEs that pg_firn raises, under PostgreSQL's names for them.
namespace sqlstate {
inline constexpr char kSuccessfulCompletion[] = "00000";
inline constexpr char kWarning[] = "01000";
inline constexpr char kConnectionFailure[] = "08006";
inline constexpr char kTransactionResolutionUnknown[] = "08007";
inline constexpr char kProtocolViolation[] = "08P01";
inline constexpr char kFeatureNotSupported[] = "0A000";
inline constexpr char kCardinalityViolation[] = "21000";
inline constexpr char kNumericOutOfRange[] = "22003";
inline constexpr char kNullValueNotAllowed[] = "22004";
inline constexpr char kInvalidDatetimeFormat[] = "22007";
inline constexpr char kDatetimeOverflow[] = "22008";
inline constexpr char kSubstringError[] = "22011";
inline constexpr char kDivisionByZero[] = "22012";
inline constexpr char kCharacterNotInRepertoire[] = "22021";
inline constexpr char kInvalidParameterValue[] = "22023";
inline constexpr char kInvalidLogarithm[] = "2201E";
inline constexpr char kInvalidPower[] = "2201F";
inline constexpr char kInvalidWidthBucket[] = "2201G";
inline constexpr char kInvalidEscapeSequence[] = "22025";
inline constexpr char kInvalidLimit[] = "2201W";
inline constexpr char kInvalidOffset[] = "2201X";
inline constexpr char kInvalidText[] = "22P02";
inline constexpr char kBadCopyFormat[] = "22P04";
inline constexpr char kNotNullViolation[] = "23502";
inline constexpr char kCheckViolation[] = "23514";
inline constexpr char kReadOnlyTransaction[] = "25006";
inline constexpr char kDependentObjectsStillExist[] = "2BP01";
inline constexpr char kInvalidTransactionTermination[] = "2D000";
inline constexpr char kInvalidAuthorization[] = "28000";
inline constexpr char kInvalidSchemaName[] = "3F000";
inline constexpr char kSerializationFailure[] = "40001";
inline constexpr char kInsufficientPrivilege[] = "42501";
inline constexpr char kSyntaxError[] = "42601";
inline constexpr char kDuplicateColumn[] = "42701";
inline constexpr char kUndefinedColumn[] = "42703";
inline constexpr char kUndefinedObject[] = "42704";
inline constexpr char kDuplicateObject[] = "42710";
inline constexpr char kDatatypeMismatch[] = "42804";
inline constexpr char kCollationMismatch[] = "42P21";
inline constexpr char kWrongObjectType[] = "42809";
inline constexpr char kUndefinedTable[] = "42P01";
inline constexpr char kDuplicateTable[] = "42P07";
inline constexpr char kInvalidColumnReference[] = "42P10";
inline constexpr char kInsufficientResources[] = "53000";
inline constexpr char kDiskFull[] = "53100";
inline constexpr char kOutOfMemory[] = "53200";
inline constexpr char kTooManyConnections[] = "53300";
inline constexpr char kConfigurationLimitExceeded[] = "53400";
inline constexpr char kProgramLimitExceeded[] = "54000";
inline constexpr char kNotInPrerequisiteState[] = "55000";
inline constexpr char kObjectInUse[] = "55006";
inline constexpr char kLockNotAvailable[] = "55P03";
inline constexpr char kQueryCanceled[] = "57014";
inline constexpr char kSystemError[] = "58000";
inline constexpr char kIoError[] = "58030";
inline constexpr char kUndefinedFile[] = "58P01";
inline constexpr char kInternalError[] = "XX000";
inline constexpr char kDataCorrupted[] = "XX001";
}  // namespace sqlstate

// The one error type of every layer. All four fields reach the client, so none may hold a secret.
// `message` is a lowercase phrase; `detail` and `hint` are sentences.
struct Error : std::exception {
  Error() = default;
  Error(std::string code, std::string message, std::string detail = {}, std::string hint = {});
  const char* what() const noexcept override { return message.c_str(); }

  std::string code;
  std::string message;
  std::string detail;
  std::string hint;
  FIRN_FIELDS(code, message, detail, hint)
};

// A file's content is not what its format allows.
Error DamagedFile(std::string_view path, std::string_view reason);

// A bug of ours.
Error InternalError(std::string message);

// 40001, in PostgreSQL's words, for a transaction that may succeed if it is run again.
Error ConcurrentUpdate(std::string detail);

// The exception being handled, as an Error. Call it inside a catch block.
Error CurrentError();

}  // namespace firn
