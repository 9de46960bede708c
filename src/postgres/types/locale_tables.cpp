#include "postgres/types/locale_tables.h"

#include <map>

#include "common/text.h"
#include "postgres/pg/support.h"
#include "postgres/pg/versions/results.h"
#include "protocol/engine_values.h"

extern "C" {
#include "catalog/pg_enum.h"
#include "utils/catcache.h"
#include "utils/datetime.h"
#include "utils/formatting.h"
}

namespace firn {
namespace {

using protocol::CaseEntry;
using protocol::ZonePeriod;

constexpr int64_t kBeforeAllZones = -100'000'000'000;
// Unicode's cased and case-ignorable characters all lie below kEndOfModifiers, or from kFirstTag to kEndOfSelectors.
constexpr pg_wchar kEndOfModifiers = 0x1f400;
constexpr pg_wchar kFirstTag = 0xe0000;
constexpr pg_wchar kEndOfSelectors = 0xe0200;

std::string Tabulate(const pg_tz* zone) {
  std::string table;
  for (pg_time_t time = kBeforeAllZones; time < protocol::kZoneRepeatsAt + SECS_PER_YEAR;) {
    long before = 0;
    long after = 0;
    int is_dst = 0;
    const pg_time_t start = time;
    const int found = pg_next_dst_boundary(&start, &before, &is_dst, &time, &after, &is_dst, zone);
    if (table.empty()) table = LittleEndian(ZonePeriod{kBeforeAllZones, before});
    if (found <= 0) break;
    table += LittleEndian(ZonePeriod{time, after});
  }
  return table;
}

std::string Converted(std::string_view text, Oid collation, bool to_upper) {
  return Pg(to_upper ? str_toupper : str_tolower, text.data(), text.size(), collation);
}

std::optional<std::string> Tabulate(Oid collation, bool to_upper) {
  const auto convert = [&](std::string_view text) { return Converted(text, collation, to_upper); };
  // Turkish and Lithuanian look at the dots after an i, and Greek drops accents.
  for (const char* probe : {"I\u0307", "i\u0307", "I\u0300", "\u03b1\u0301"}) {
    const std::string_view first = Utf8Prefix(probe, 1);
    if (convert(probe) != convert(first) + convert(probe + first.size())) return std::nullopt;
  }
  const bool has_final_sigma = convert("A\u03a3") == "a\u03c2";
  std::string table;
  for (pg_wchar point = 0; point < kEndOfSelectors; ++point) {
    if (point == kEndOfModifiers) point = kFirstTag;
    if (point >= 0x80 && IsKnownToBeCaseless(point)) continue;
    std::array<unsigned char, 5> bytes{};
    const std::string character = reinterpret_cast<char*>(unicode_to_utf8(point, bytes.data()));
    // A sigma is final after a cased letter, whatever ignorable characters come between.
    const auto ends_word = [&](const char* before) {
      return convert(before + character + "\u03a3").ends_with("\u03c2");
    };
    CaseEntry entry{point, CaseEntry::Role::kOther};
    if (has_final_sigma && point != 0 && ends_word("A"))
      entry.role = ends_word("") ? CaseEntry::Role::kCased : CaseEntry::Role::kIgnorable;
    const std::string replacement = convert(character);
    if (point >= 0x80 && replacement == character && entry.role == CaseEntry::Role::kOther) continue;
    entry.length = static_cast<uint8_t>(replacement.copy(entry.replacement.data(), entry.replacement.size()));
    table += LittleEndian(entry);
  }
  return table;
}

}  // namespace

std::optional<std::string> ZoneTable(const char* name) {
  static std::map<const pg_tz*, std::string> tables;
  pg_tz* zone = session_timezone;
  if (name != nullptr) {
    if (Pg(pg_tzset, name) == nullptr) return std::nullopt;
    int offset = 0;
    const int kind = Pg(DecodeTimezoneName, name, &offset, &zone);
    if (kind == TZNAME_FIXED_OFFSET) return LittleEndian(ZonePeriod{kBeforeAllZones, offset});
    if (kind != TZNAME_ZONE) return std::nullopt;
  }
  if (!tables.contains(zone)) tables[zone] = Tabulate(zone);
  return tables[zone];
}

std::optional<std::string> CaseTable(Oid collation, bool to_upper) {
  static std::map<std::pair<Oid, bool>, std::optional<std::string>> tables;
  if (!tables.contains({collation, to_upper})) {
    const OwnedContext scratch;
    const InContext scope(scratch.get());
    tables[{collation, to_upper}] = Tabulate(collation, to_upper);
  }
  return tables[{collation, to_upper}];
}

const std::optional<protocol::Collation>& CollationForEngine(Oid collation) {
  static std::map<Oid, std::optional<protocol::Collation>> collations;
  if (!collations.contains(collation)) collations[collation] = DescribeCollation(collation);
  return collations[collation];
}

std::vector<std::string> EnumLabels(Oid type) {
  CatCList* rows = Pg([&] { return SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type)); });
  std::map<float4, std::string> by_order;
  for (const CatCTup* row : std::span(rows->members, rows->n_members)) {
    const auto* value = reinterpret_cast<Form_pg_enum>(GETSTRUCT(&row->tuple));
    by_order[value->enumsortorder] = ToUtf8(NameStr(value->enumlabel));
  }
  ReleaseSysCacheList(rows);
  const auto labels = std::views::values(by_order);
  return {labels.begin(), labels.end()};
}

}  // namespace firn
