#include "postgres/catalog/namespace_properties.h"

#include "common/json.h"
#include "postgres/catalog/catalog_table.h"

namespace firn {
namespace {

constexpr char kNamespaceProperties[] = "namespace_properties";

}  // namespace

NamespaceProperties FindNamespaceProperties(Oid schema) {
  const auto row = CatalogTable(kNamespaceProperties, AccessShareLock).Find(schema, nullptr);
  return row ? nlohmann::json::parse(TextAt(*row, 1)).get<NamespaceProperties>() : NamespaceProperties();
}

void ReplaceNamespaceProperties(Oid schema, const NamespaceProperties& properties) {
  CatalogTable table(kNamespaceProperties, RowExclusiveLock);
  table.Delete(schema);
  if (!properties.empty())
    table.Insert({int64_t{schema}, nlohmann::json(properties).dump(-1, ' ', /*ensure_ascii=*/true)});
}

}  // namespace firn
