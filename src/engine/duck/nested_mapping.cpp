#include "engine/duck/nested_mapping.h"

#include <duckdb/common/vector/list_vector.hpp>
#include <duckdb/common/vector/struct_vector.hpp>
#include <duckdb/common/vector_operations/unary_executor.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>

#include "common/text.h"
#include "engine/duck/conversion.h"
#include "engine/duck/errors.h"

namespace firn::engine {
namespace {

using duckdb::FlatVector;
using duckdb::idx_t;
using duckdb::ListVector;
using duckdb::MultiFileColumnDefinition;
using duckdb::StructVector;
using duckdb::Vector;

void Map(Vector& source, const MultiFileColumnDefinition& stored, const iceberg::Field& field, idx_t count,
         Vector& result);

void MapList(Vector& source, const MultiFileColumnDefinition& stored, const iceberg::Field& field, idx_t count,
             Vector& result) {
  const idx_t elements = ListVector::GetListSize(source);
  std::copy_n(FlatVector::GetData<duckdb::list_entry_t>(source), count,
              FlatVector::GetDataMutable<duckdb::list_entry_t>(result));
  ListVector::Reserve(result, elements);
  ListVector::SetListSize(result, elements);
  Map(ListVector::GetChildMutable(source), stored.children.at(0), field.type.fields[0], elements,
      ListVector::GetChildMutable(result));
}

void MapStruct(Vector& source, const MultiFileColumnDefinition& stored, const iceberg::Field& field, idx_t count,
               Vector& result) {
  for (size_t i = 0; i < field.type.fields.size(); ++i) {
    const iceberg::Field& member = field.type.fields[i];
    Vector& target = StructVector::GetEntries(result)[i];
    if (const MultiFileColumnDefinition* found = FindStored(stored.children, member.id)) {
      Map(StructVector::GetEntries(source)[found - stored.children.data()], *found, member, count, target);
    } else {
      const duckdb::Value value = ToDuckValue(member.type, member.initial_default);
      for (idx_t row = 0; row < count; ++row) target.SetValue(row, value);
    }
  }
}

void Map(Vector& source, const MultiFileColumnDefinition& stored, const iceberg::Field& field, idx_t count,
         Vector& result) {
  source.Flatten();
  CheckStoredType(stored, field);
  if (!field.type.IsNested()) {
    duckdb::VectorOperations::DefaultCast(source, result, count);
    return;
  }
  if (field.type.kind == iceberg::Kind::kList) {
    MapList(source, stored, field, count, result);
  } else {
    MapStruct(source, stored, field, count, result);
  }
  FlatVector::SetValidity(result, FlatVector::Validity(source));
}

duckdb::unique_ptr<duckdb::Expression> Call(const duckdb::ScalarFunction& function,
                                            duckdb::unique_ptr<duckdb::Expression> input) {
  duckdb::vector<duckdb::unique_ptr<duckdb::Expression>> arguments;
  arguments.push_back(std::move(input));
  return duckdb::make_uniq<duckdb::BoundFunctionExpression>(duckdb::BoundScalarFunction(function), std::move(arguments),
                                                            nullptr);
}

}  // namespace

void CheckStoredType(const MultiFileColumnDefinition& stored, const iceberg::Field& field) {
  const duckdb::LogicalType wanted = ToDuckType(field.type);
  const bool has_other_shape =
      (stored.type.IsNested() || wanted.IsNested()) && stored.type.InternalType() != wanted.InternalType();
  // DuckDB's casts between VARCHAR and BLOB add or remove backslash escapes, which would change the value.
  const bool mixes_text_and_bytes = stored.type.InternalType() == duckdb::PhysicalType::VARCHAR &&
                                    wanted.InternalType() == duckdb::PhysicalType::VARCHAR &&
                                    stored.type.id() != wanted.id();
  if (!has_other_shape && !mixes_text_and_bytes) return;
  ThrowThroughDuck({sqlstate::kFeatureNotSupported, "a data file stores the " + iceberg::TypeName(field.type) +
                                                        " field " + Quoted(field.name) + " as " +
                                                        stored.type.ToString()});
}

const MultiFileColumnDefinition* FindStored(const duckdb::vector<MultiFileColumnDefinition>& columns,
                                            iceberg::FieldId id) {
  for (const MultiFileColumnDefinition& column : columns) {
    if (!column.identifier.IsNull() && column.GetIdentifierFieldId() == id) return &column;
  }
  return nullptr;
}

duckdb::unique_ptr<duckdb::Expression> MapNested(duckdb::unique_ptr<duckdb::Expression> input,
                                                 const MultiFileColumnDefinition& stored, const iceberg::Field& field) {
  const duckdb::LogicalType type = ToDuckType(field.type);
  duckdb::ScalarFunction function("map_nested", {stored.type}, type,
                                  [stored = std::make_shared<MultiFileColumnDefinition>(stored), &field](
                                      duckdb::DataChunk& arguments, duckdb::ExpressionState&, Vector& result) {
                                    Map(arguments.data[0], *stored, field, arguments.size(), result);
                                  });
  function.SetVolatile();  // DuckDB then passes all rows, and a fresh result vector, which Map relies on.
  return Call(function, std::move(input));
}

duckdb::unique_ptr<duckdb::Expression> RepairInt96(duckdb::unique_ptr<duckdb::Expression> input) {
  const auto repair = [](duckdb::DataChunk& arguments, duckdb::ExpressionState&, Vector& result) {
    duckdb::UnaryExecutor::Execute<int64_t, int64_t>(arguments.data[0], result, arguments.size(), [](int64_t micros) {
      constexpr uint64_t kError = (uint64_t{1} << 32) * kMicrosPerDay;
      const bool overflowed = micros > -7'285'000'000'000'000'000 && micros < -7'073'000'000'000'000'000;
      return overflowed ? static_cast<int64_t>(micros - kError) : micros;
    });
  };
  const duckdb::LogicalType type = input->GetReturnType();
  return Call({"repair_int96", {type}, type, repair}, std::move(input));
}

}  // namespace firn::engine
