#include "postgres/pushdown/allow_list.h"

#include <map>

#include "postgres/pg/support.h"
#include "postgres/pg/versions/results.h"
#include "postgres/pushdown/operand.h"

extern "C" {
#include "utils/fmgrtab.h"
}

namespace firn {
namespace {

using AllowedKind = Allowed::Kind;
// By the name of the C function (pg_proc.prosrc), so one entry covers all SQL functions that share it.
using Entries = std::map<std::string, Allowed>;

Allowed Safe(std::string sql) { return {AllowedKind::kPlain, std::move(sql)}; }
Allowed Fallible(std::string sql) { return {AllowedKind::kPlain, std::move(sql), true}; }
Allowed Search(std::string sql, bool can_fail = false) { return {AllowedKind::kPlain, std::move(sql), can_fail, true}; }

void AddComparisons(Entries& list) {
  const std::map<std::string, std::string> operators = {{"eq", "="},  {"ne", "<>"}, {"lt", "<"},
                                                        {"le", "<="}, {"gt", ">"},  {"ge", ">="}};
  for (const auto& [word, symbol] : operators) {
    const Allowed comparison{AllowedKind::kComparison, symbol};
    for (const char* type :
         {"int2",   "int4",   "int8",    "int24",   "int28",    "int42",      "int48",     "int82", "int84",
          "float4", "float8", "float48", "float84", "numeric_", "bool",       "oid",       "text",  "text_",
          "bpchar", "bytea",  "uuid_",   "date_",   "time_",    "timestamp_", "interval_", "enum_", "network_"}) {
      list[type + word] = comparison;
    }
    for (const char* left : {"date", "timestamp", "timestamptz"}) {
      for (const char* right : {"date", "timestamp", "timestamptz"})
        list[std::format("{}_{}_{}", left, word, right)] = comparison;
    }
    if (word == "eq" || word == "ne") list["jsonb_" + word] = comparison;
  }
}

void AddIntegersAndFloats(Entries& list) {
  const std::map<std::string, std::string> operators = {
      {"pl", "add"}, {"mi", "subtract"}, {"mul", "multiply"}, {"div", "divide"}, {"mod", "modulo"}};
  // Every type is combined with every operation. A name that is no built-in function, such as float8and, matches
  // nothing in ByOid.
  const std::map<std::string, std::string> results = {
      {"int2", "INTEGER"},  {"int4", "INTEGER"},   {"int24", "INTEGER"}, {"int42", "INTEGER"}, {"int8", "BIGINT"},
      {"int28", "BIGINT"},  {"int48", "BIGINT"},   {"int82", "BIGINT"},  {"int84", "BIGINT"},  {"float4", "FLOAT"},
      {"float8", "DOUBLE"}, {"float48", "DOUBLE"}, {"float84", "DOUBLE"}};
  for (const auto& [type, result] : results) {
    const auto checked = [&](const std::string& sql) {
      return Fallible(type == "int2" ? "pg_smallint(" + sql + ")" : sql);
    };
    for (const auto& [word, function] : operators) {
      Allowed entry = checked(std::format("pg_{0}(CAST(@0 AS {1}), CAST(@1 AS {1}))", function, result));
      if (type.starts_with("int") && (word == "div" || word == "mod")) entry.kind = AllowedKind::kDivision;
      list[type + word] = std::move(entry);
    }
    list[type + "um"] = checked("pg_negate(@0)");
    list[type + "abs"] = checked("pg_abs(@0)");
    list[type + "and"] = Safe("(@0 & @1)");
    list[type + "or"] = Safe("(@0 | @1)");
  }
  list.insert({{"dround", Safe("pg_round(@0)")},
               {"dceil", Safe("ceil(@0)")},
               {"dfloor", Safe("floor(@0)")},
               {"dtrunc", Safe("trunc(@0)")},
               {"dsign", Safe("pg_sign(@0)")},
               {"dsqrt", Fallible("pg_sqrt(@0)")},
               {"dexp", Fallible("pg_exp(@0)")},
               {"dlog1", Fallible("pg_ln(@0)")},
               {"dlog10", Fallible("pg_log10(@0)")},
               {"dpow", Fallible("pg_power(@0, @1)")},
               {"width_bucket_float8", Fallible("pg_width_bucket(@0, @1, @2, @3)")}});
}

void AddCasts(Entries& list) {
  const auto add = [&](std::initializer_list<const char*> names, const Allowed& entry) {
    for (const char* name : names) list[name] = entry;
  };
  add({"i2toi4", "bool_int4"}, Safe("CAST(@0 AS INTEGER)"));
  add({"int28", "int48"}, Safe("CAST(@0 AS BIGINT)"));
  add({"i2tod", "i4tod", "i8tod", "ftod"}, Safe("CAST(@0 AS DOUBLE)"));
  add({"i2tof", "i4tof", "i8tof"}, Safe("CAST(@0 AS FLOAT)"));
  add({"i4toi2", "int82"}, Fallible("pg_smallint(@0)"));
  add({"dtoi2", "ftoi2"}, Fallible("pg_smallint_of_float(@0)"));
  add({"dtoi4", "ftoi4"}, Fallible("pg_integer_of_float(@0)"));
  add({"dtoi8", "ftoi8"}, Fallible("pg_bigint_of_float(@0)"));
  add({"int2_numeric", "int4_numeric", "int8_numeric"}, {AllowedKind::kToDecimal});
  add({"int2out", "int4out", "int8out", "uuid_out", "booltext"}, Safe("CAST(@0 AS VARCHAR)"));
  add({"numeric", "varchar", "bpchar"}, {AllowedKind::kTypmod});
  list.insert({{"int84", Fallible("pg_integer(@0)")},
               {"int4_bool", Safe("(@0 <> 0)")},
               {"dtof", Fallible("pg_real(@0)")},
               {"int2in", Fallible("pg_smallint_of_text(@0)")},
               {"int4in", Fallible("pg_integer_of_text(@0)")},
               {"int8in", Fallible("pg_bigint_of_text(@0)")},
               {"float4in", Fallible("pg_real_of_text(@0)")},
               {"float8in", Fallible("pg_double_of_text(@0)")},
               {"numeric_in", Fallible("pg_numeric_of_text(@0)")},
               {"numeric_out", Safe("pg_numeric_text(@0)")},
               {"jsonb_out", Safe("pg_jsonb_text(@0)")},
               {"enum_out", Safe("@0")},
               {"numeric_int2", Fallible("pg_smallint_of_numeric(@0)")},
               {"numeric_int4", Fallible("pg_integer_of_numeric(@0)")},
               {"numeric_int8", Fallible("pg_bigint_of_numeric(@0)")},
               {"numeric_float4", Fallible("pg_real_of_text(pg_numeric_text(@0))")},
               {"numeric_float8", Fallible("pg_double_of_text(pg_numeric_text(@0))")},
               {"float4_numeric", Safe("pg_numeric_of_float(@0, 6)")},
               {"float8_numeric", Safe("pg_numeric_of_float(@0, 15)")},
               {"rtrim1", Safe("pg_unpad(@0)")}});
}

void AddNumerics(Entries& list) {
  list.insert({{"numeric_add", {AllowedKind::kDecimal, "+"}},
               {"numeric_sub", {AllowedKind::kDecimal, "-"}},
               {"numeric_mul", {AllowedKind::kDecimal, "*"}},
               {"numeric_div", Fallible("pg_divide(@0, @1)")},
               {"numeric_mod", Fallible("pg_modulo(@0, @1)")},
               {"numeric_uminus", Safe("pg_negate(@0)")},
               {"numeric_abs", Safe("pg_abs(@0)")},
               {"numeric_sign", Safe("pg_sign(@0)")},
               {"numeric_round", Safe("pg_round(@0, @1)")},
               {"numeric_trunc", Safe("pg_trunc(@0, @1)")},
               {"numeric_ceil", Safe("pg_ceil(@0)")},
               {"numeric_floor", Safe("pg_floor(@0)")},
               {"width_bucket_numeric", Fallible("pg_width_bucket(@0, @1, @2, @3)")}});
}

void AddTexts(Entries& list) {
  list.insert({{"textcat", Safe("(@0 || @1)")},
               {"text_concat", {AllowedKind::kConcat}},
               {"textlen", Safe("CAST(length(@0) AS INTEGER)")},
               {"bpcharlen", Safe("CAST(length(pg_unpad(@0)) AS INTEGER)")},
               {"textoctetlen", Safe("CAST(strlen(@0) AS INTEGER)")},
               {"byteaoctetlen", Safe("CAST(octet_length(@0) AS INTEGER)")},
               {"upper", Safe("pg_case(@0, @U)")},
               {"lower", Safe("pg_case(@0, @L)")},
               {"text_substr", Fallible("pg_substring(@0, @1, @2)")},
               {"text_substr_no_len", Safe("pg_substring(@0, @1)")},
               {"text_left", Safe("pg_left(@0, @1)")},
               {"text_right", Safe("pg_right(@0, @1)")},
               {"btrim", Safe("pg_trim(@0, @1, TRUE, TRUE)")},
               {"ltrim", Safe("pg_trim(@0, @1, TRUE, FALSE)")},
               {"rtrim", Safe("pg_trim(@0, @1, FALSE, TRUE)")},
               {"btrim1", Safe("pg_trim(@0, ' ', TRUE, TRUE)")},
               {"ltrim1", Safe("pg_trim(@0, ' ', TRUE, FALSE)")},
               {"textpos", Search("CAST(instr(@0, @1) AS INTEGER)")},
               {"text_starts_with", {AllowedKind::kPrefix, "starts_with(@0, @1)", false, true}},
               {"md5_text", Safe("md5(@0)")},
               {"md5_bytea", Safe("md5(@0)")},
               {"textregexeq", {AllowedKind::kRegex, "~"}},
               {"textregexne", {AllowedKind::kRegex, "!~"}},
               {"texticregexeq", {AllowedKind::kRegex, "~*"}},
               {"texticregexne", {AllowedKind::kRegex, "!~*"}},
               {"regexp_like_no_flags", {AllowedKind::kRegex, "~"}},
               {"textregexsubstr", {AllowedKind::kRegex, "substring"}},
               {"textregexreplace_noopt", {AllowedKind::kRegex, "replace"}},
               {"textregexreplace", {AllowedKind::kRegex, "replace"}},
               {"replace_text", Search("replace(@0, @1, @2)")},
               {"split_part", Search("pg_split_part(@0, @1, @2)", true)},
               {"textlike", {AllowedKind::kLike, "pg_like(@0, @1)", true, true}},
               {"textnlike", {AllowedKind::kLike, "(NOT pg_like(@0, @1))", true, true}},
               {"texticlike", Search("pg_like(pg_case(@0, @L), pg_case(@1, @L))", true)},
               {"texticnlike", Search("(NOT pg_like(pg_case(@0, @L), pg_case(@1, @L)))", true)}});
}

void AddTimes(Entries& list) {
  for (const auto& [type, zone] : {std::pair<std::string, std::string>("timestamp", "@u"), {"timestamptz", "@z"}}) {
    list[type + "_pl_interval"] = Fallible("pg_shift(@0, @1, 1, " + zone + ")");
    list[type + "_mi_interval"] = Fallible("pg_shift(@0, @1, -1, " + zone + ")");
    list[type + "_bin"] = Fallible("pg_bin(@0, @1, @2)");
    list[type + "_date"] = {AllowedKind::kTimeCast, "pg_date_at(@0, " + zone + ")"};
    list["date_" + type] = {AllowedKind::kTimeCast, "pg_midnight(@0, " + zone + ", FALSE)", true};
    list[type + "_age"] = Fallible("pg_age(@0, @1, " + zone + ")");
    list[type + "_to_char"] = {AllowedKind::kTimeFormat, "pg_to_char(@0, @1, " + zone + ")"};
    list[type + "_out"] = {AllowedKind::kTimeText, "pg_timestamp_text(@0, " + zone + ")"};
    list[type + "_trunc"] = {AllowedKind::kTimeField, "pg_truncate(@0, @1, " + zone + ")", true};
    list["extract_" + type] = list[type + "_part"] = {AllowedKind::kTimeField, "pg_time_field(@0, @1, " + zone + ")"};
  }
  list.insert({{"extract_date", {AllowedKind::kTimeField, "pg_date_field(@0, @1)"}},
               {"timestamp_timestamptz", {AllowedKind::kTimeCast, "pg_from_local(@0, @z, FALSE)", true}},
               {"timestamptz_timestamp", {AllowedKind::kTimeCast, "pg_to_local(@0, @z)", true}},
               {"date_out", {AllowedKind::kTimeText, "pg_date_text(@0)"}},
               {"float8_timestamptz", Fallible("pg_from_seconds(@0)")},
               {"timestamp_zone", {AllowedKind::kTimeCast, "pg_from_local(@1, @0, FALSE)", true}},
               {"timestamptz_zone", {AllowedKind::kTimeCast, "pg_to_local(@1, @0)", true}},
               {"timestamp_mi", Fallible("pg_difference(@0, @1)")},
               {"date_pli", Fallible("pg_date_add(@0, @1)")},
               {"date_mii", Fallible("pg_date_add(@0, -CAST(@1 AS BIGINT))")},
               {"date_mi", Fallible("pg_date_subtract(@0, @1)")},
               {"date_pl_interval", Fallible("pg_date_shift(@0, @1, 1)")},
               {"date_mi_interval", Fallible("pg_date_shift(@0, @1, -1)")},
               {"interval_pl", Fallible("pg_interval_add(@0, @1, 1)")},
               {"interval_mi", Fallible("pg_interval_add(@0, @1, -1)")},
               {"interval_um", Fallible("pg_interval_negate(@0)")},
               {"interval_mul", Fallible("pg_interval_scale(@0, @1)")},
               {"interval_div", Fallible("pg_interval_divide(@0, @1)")},
               {"extract_interval", {AllowedKind::kTimeField, "pg_interval_field(@0, @1)"}},
               {"interval_part", {AllowedKind::kTimeField, "pg_interval_field(@0, @1)"}},
               {"timestamptz_trunc_zone", {AllowedKind::kTimeField, "pg_truncate(@0, @1, @2)", true}},
               {"mul_d_interval", Fallible("pg_interval_scale(@1, @0)")}});
}

void AddContainers(Entries& list) {
  // In PostgreSQL, an array that has a NULL element is contained in no array. DuckDB's list_has_all ignores NULLs.
  const auto contains = [](const char* whole, const char* part) {
    return std::format(
        "(CASE WHEN list_count({1}) = len({1}) THEN list_has_all({0}, {1}) WHEN len({0}) + len({1}) >= 0 THEN FALSE "
        "END)",
        whole, part);
  };
  list.insert({{"jsonb_object_field", Safe("pg_jsonb_member(@0, @1)")},
               {"jsonb_object_field_text", Safe("pg_jsonb_unquote(pg_jsonb_member(@0, @1))")},
               {"jsonb_array_element", Safe("pg_jsonb_element(@0, @1)")},
               {"jsonb_array_element_text", Safe("pg_jsonb_unquote(pg_jsonb_element(@0, @1))")},
               {"jsonb_extract_path", {AllowedKind::kJsonPath, "@0"}},
               {"jsonb_extract_path_text", {AllowedKind::kJsonPath, "pg_jsonb_unquote(@0)"}},
               {"jsonb_contains", Safe("pg_jsonb_contains(@0, @1)")},
               {"jsonb_contained", Safe("pg_jsonb_contains(@1, @0)")},
               {"jsonb_exists", Safe("pg_jsonb_exists(@0, @1)")},
               {"jsonb_typeof", Safe("pg_jsonb_typeof(@0)")},
               {"arraycontains", {AllowedKind::kContainment, contains("@0", "@1")}},
               {"arraycontained", {AllowedKind::kContainment, contains("@1", "@0")}},
               {"arrayoverlap", {AllowedKind::kContainment, "list_has_any(@0, @1)"}},
               {"array_unnest", {AllowedKind::kSet, "@0"}},
               {"jsonb_array_elements", {AllowedKind::kSet, "pg_jsonb_elements(@0)", true}},
               {"jsonb_array_elements_text", {AllowedKind::kSet, "pg_jsonb_element_texts(@0)", true}},
               {"array_cardinality", Safe("CAST(len(@0) AS INTEGER)")},
               {"array_length", Safe("CAST(nullif(len(@0) * CAST(@1 = 1 AS BIGINT), 0) AS INTEGER)")}});
}

const std::map<Oid, Allowed>& ByOid() {
  static const auto allowed = [] {
    Entries list;
    for (const auto add :
         {AddComparisons, AddIntegersAndFloats, AddCasts, AddNumerics, AddTexts, AddTimes, AddContainers})
      add(list);
    std::map<Oid, Allowed> by_oid;
    for (const FmgrBuiltin& builtin : std::span(fmgr_builtins, fmgr_nbuiltins)) {
      if (DiffersFromEngine(builtin.funcName)) continue;
      if (const auto found = list.find(builtin.funcName); found != list.end()) by_oid[builtin.foid] = found->second;
    }
    return by_oid;
  }();
  return allowed;
}

}  // namespace

const Allowed* FindAllowed(Oid function) {
  const auto found = ByOid().find(function);
  return found == ByOid().end() ? nullptr : &found->second;
}

const std::vector<std::string>& AllowedAggregates() {
  static const std::vector<std::string> names = {
      "count",      "sum",       "avg",      "min",        "max",       "bool_and",        "bool_or",
      "every",      "variance",  "var_samp", "var_pop",    "stddev",    "stddev_samp",     "stddev_pop",
      "covar_samp", "covar_pop", "corr",     "string_agg", "array_agg", "percentile_cont", "percentile_disc",
      "mode"};
  return names;
}

const std::vector<std::string>& AllowedWindowFunctions() {
  static const std::vector<std::string> names = {"row_number",  "rank",       "dense_rank", "percent_rank",
                                                 "cume_dist",   "ntile",      "lag",        "lead",
                                                 "first_value", "last_value", "nth_value"};
  return names;
}

const std::string& ComparisonOf(Oid operator_id) {
  const Allowed* allowed = FindAllowed(Pg(get_opcode, operator_id));
  if (allowed != nullptr && allowed->kind == AllowedKind::kComparison) return allowed->sql;
  throw NotPushable{"operator " + ToUtf8(Pg(format_operator, operator_id))};
}

std::vector<Oid> AllowedFunctions() {
  const auto ids = std::views::keys(ByOid());
  return {ids.begin(), ids.end()};
}

}  // namespace firn
