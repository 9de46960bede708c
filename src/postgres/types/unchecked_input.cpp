#include "postgres/types/unchecked_input.h"

extern "C" {
#include "utils/multirangetypes.h"
}

namespace firn {
namespace {

// Reads the text of a range or a multirange from left to right.
class RangeText {
 public:
  explicit RangeText(const char* text) : text_(text), next_(text) {}

  Datum WholeRange(Oid type) {
    const RangeType* range = Range(type);
    Expect(IsAtEnd());
    return RangeTypePGetDatum(range);
  }

  Datum WholeMultirange(Oid type) {
    const Oid range_type = get_multirange_range(type);
    // Each range takes at least three characters.
    auto* ranges = palloc_array(RangeType*, std::strlen(text_) / 3 + 1);
    int count = 0;
    Expect(Take("{"));
    while (!Take("}")) {
      Expect(count == 0 || Take(","));
      ranges[count++] = Range(range_type);
    }
    Expect(IsAtEnd());
    return MultirangeTypePGetDatum(
        make_multirange(type, lookup_type_cache(range_type, TYPECACHE_RANGE_INFO), count, ranges));
  }

 private:
  RangeType* Range(Oid type) {
    TypeCacheEntry* range_type = lookup_type_cache(type, TYPECACHE_RANGE_INFO);
    if (Take("empty")) return make_empty_range(range_type);
    const Oid subtype = range_type->rngelemtype->type_id;
    RangeBound lower{.inclusive = Take("["), .lower = true};
    Expect(lower.inclusive || Take("("));
    ReadBound(subtype, lower);
    Expect(Take(","));
    RangeBound upper{.lower = false};
    ReadBound(subtype, upper);
    upper.inclusive = Take("]");
    Expect(upper.inclusive || Take(")"));
    return make_range(range_type, &lower, &upper, /*empty=*/false, /*escontext=*/nullptr);
  }

  // A bound with no characters is infinite. A backslash escapes any character, and so does a quote a second one.
  void ReadBound(Oid subtype, RangeBound& bound) {
    const char* const start = next_;
    StringInfo value = makeStringInfo();
    for (bool is_quoted = false; is_quoted || (*next_ != ',' && *next_ != ')' && *next_ != ']'); ++next_) {
      const bool is_escape = *next_ == '\\' || (is_quoted && next_[0] == '"' && next_[1] == '"');
      if (is_escape) ++next_;
      Expect(*next_ != 0);
      if (*next_ == '"' && !is_escape) {
        is_quoted = !is_quoted;
      } else {
        appendStringInfoChar(value, *next_);
      }
    }
    bound.infinite = next_ == start;
    if (!bound.infinite) bound.val = InputWithoutDomainChecks(subtype, value->data);
  }

  void SkipSpaces() { next_ += std::strspn(next_, " \t\n\r\f\v"); }

  bool IsAtEnd() {
    SkipSpaces();
    return *next_ == 0;
  }

  bool Take(std::string_view token) {
    SkipSpaces();
    if (pg_strncasecmp(next_, token.data(), token.size()) != 0) return false;
    next_ += token.size();
    return true;
  }

  void Expect(bool is_well_formed) const {
    if (!is_well_formed)
      ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION), errmsg("malformed range literal: \"%s\"", text_));
  }

  const char* text_;
  const char* next_;
};

// PostgreSQL splits the text, as that of a text[].
Datum ArrayWithoutDomainChecks(Oid element_type, char* array) {
  ArrayType* texts = DatumGetArrayTypeP(OidInputFunctionCall(F_ARRAY_IN, array, TEXTOID, -1));
  Datum* values = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  deconstruct_array(texts, TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, &count);
  for (int i = 0; i < count; ++i) {
    if (!nulls[i]) values[i] = InputWithoutDomainChecks(element_type, TextDatumGetCString(values[i]));
  }
  const TypeCacheEntry* element = lookup_type_cache(element_type, 0);
  return PointerGetDatum(construct_md_array(values, nulls, ARR_NDIM(texts), ARR_DIMS(texts), ARR_LBOUND(texts),
                                            element_type, element->typlen, element->typbyval, element->typalign));
}

}  // namespace

bool HoldsDomain(Oid type) {
  check_stack_depth();
  for (const auto inner_type : {get_element_type, get_range_subtype, get_multirange_range}) {
    if (const Oid inner = inner_type(type); OidIsValid(inner)) return HoldsDomain(inner);
  }
  return get_typtype(type) == TYPTYPE_DOMAIN;
}

Datum InputWithoutDomainChecks(Oid type, char* text) {
  type = getBaseType(type);
  if (HoldsDomain(type)) {
    if (type_is_range(type)) return RangeText(text).WholeRange(type);
    if (type_is_multirange(type)) return RangeText(text).WholeMultirange(type);
    return ArrayWithoutDomainChecks(get_element_type(type), text);
  }
  Oid function = InvalidOid;
  Oid parameter = InvalidOid;
  getTypeInputInfo(type, &function, &parameter);
  return OidInputFunctionCall(function, text, parameter, -1);
}

}  // namespace firn
