#include "postgres/pg/versions/copy.h"

#include "common/text.h"

extern "C" {
#include "commands/copyfrom_internal.h"
#include "libpq/libpq.h"
}

namespace firn {
namespace {

const std::function<void(std::string_view)>* write_copied_row = nullptr;  // COPY's callback has no argument for it.

void SendCopiedRow(void* bytes, int count) {
  Enter([&] { (*write_copied_row)({static_cast<char*>(bytes), static_cast<size_t>(count)}); });
}

#if PG_VERSION_NUM < 160000
// COPY has no callback yet. While this lives, what it sends to the client comes to us, and other messages pass.
class DivertedCopy {
 public:
  DivertedCopy() {
    static PQcommMethods diverted;
    if (PqCommMethods == &diverted) return;  // A function in the query runs a COPY of its own.
    client = PqCommMethods;
    has_client = whereToSendOutput == DestRemote;
    diverted = *client;
    diverted.flush = [] { return has_client ? client->flush() : 0; };
    diverted.putmessage = [](char kind, const char* bytes, size_t count) {
      if (kind == 'd') SendCopiedRow(const_cast<char*>(bytes), static_cast<int>(count));
      const bool is_copys = kind == 'H' || kind == 'd' || kind == 'c';
      return has_client && !is_copys ? client->putmessage(kind, bytes, count) : 0;
    };
    PqCommMethods = &diverted;
    whereToSendOutput = DestRemote;
  }
  DivertedCopy(const DivertedCopy&) = delete;
  DivertedCopy& operator=(const DivertedCopy&) = delete;
  ~DivertedCopy() {
    PqCommMethods = methods_;
    whereToSendOutput = destination_;
  }

 private:
  static inline const PQcommMethods* client = nullptr;
  static inline bool has_client = false;
  const PQcommMethods* methods_ = PqCommMethods;
  CommandDest destination_ = whereToSendOutput;
};
#endif

}  // namespace

bool SkipBadRow([[maybe_unused]] CopyFromState copy, [[maybe_unused]] const Error& fault) {
#if PG_VERSION_NUM >= 170000
  if (copy->opts.on_error == COPY_ON_ERROR_STOP) return false;
  if (copy->opts.log_verbosity == COPY_LOG_VERBOSITY_VERBOSE) Notice("skipping a row: " + fault.message);
  ++copy->num_errors;
#if PG_VERSION_NUM >= 180000
  if (copy->opts.reject_limit > 0 && std::cmp_greater(copy->num_errors, copy->opts.reject_limit)) {
    throw Error(sqlstate::kInvalidText,
                std::format("skipped more than REJECT_LIMIT ({}) rows due to data type incompatibility",
                            copy->opts.reject_limit),
                Sentence(fault.message), fault.hint);
  }
#endif
  return true;
#else
  return false;
#endif
}

void LeaveOnlyColumnToDefault(CopyFromState copy) {
  const int attnum = linitial_int(copy->attnumlist);
  copy->attnumlist = NIL;
  copy->max_fields = 0;
  const InContext scope(copy->copycontext);
  Pg([&] {
    auto* value = reinterpret_cast<Expr*>(build_column_default(copy->rel, attnum));
    if (value == nullptr) return;
    value = expression_planner(value);
    copy->volatile_defexprs |= contain_volatile_functions_not_nextval(AsNode(value));
    copy->defexprs[PG_VERSION_NUM >= 160000 ? attnum - 1 : copy->num_defaults] = ExecInitExpr(value, nullptr);
    copy->defmap[copy->num_defaults++] = attnum - 1;
  });
}

void HideLineInErrors([[maybe_unused]] CopyFromState copy, [[maybe_unused]] bool hides) {
#if PG_VERSION_NUM >= 160000
  copy->relname_only = hides;
#endif
}

uint64_t CopyRowsOut(ParseState* parser, RawStmt* query, List* options, const std::function<void()>& start,
                     const std::function<void(std::string_view)>& write) {
  const AtExit restore([outer = std::exchange(write_copied_row, &write)] { write_copied_row = outer; });
#if PG_VERSION_NUM >= 160000
  CopyToState copy =
      Pg([&] { return BeginCopyTo(parser, nullptr, query, InvalidOid, nullptr, false, SendCopiedRow, NIL, options); });
#else
  const DivertedCopy diverted;
  CopyToState copy = Pg([&] { return BeginCopyTo(parser, nullptr, query, InvalidOid, nullptr, false, NIL, options); });
#endif
  start();
  const uint64_t count = Pg(DoCopyTo, copy);
  Pg(EndCopyTo, copy);
  return count;
}

}  // namespace firn
