#include "postgres/pushdown/engine_plan.h"

#include "postgres/pg/guard.h"
#include "protocol/wire.h"

namespace firn {

List* ToPrivate(const EnginePlan& plan, Plan* original) { return ToPrivate(protocol::Encode(plan), original); }

List* ToPrivate(const Buffer& bytes, Plan* original) {
  return Pg([&] {
    const text* copy = cstring_to_text_with_len(bytes.data(), static_cast<int>(bytes.size()));
    Const* encoded = makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(copy), false, false);
    return lappend(lappend(NIL, encoded), original);
  });
}

EnginePlan FromPrivate(List* custom_private) { return protocol::Decode<EnginePlan>(BytesOfPrivate(custom_private)); }

std::string_view BytesOfPrivate(List* custom_private) {
  const char* bytes = DatumGetPointer(static_cast<Const*>(linitial(custom_private))->constvalue);
  return {VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes)};
}

Plan* OriginalOf(const CustomScan* node) { return static_cast<Plan*>(lsecond(node->custom_private)); }

}  // namespace firn
