#include "postgres/keys/index_key.h"

#include <algorithm>
#include <unordered_map>

#include "postgres/buffer/buffered_values.h"
#include "postgres/table/row_codec.h"
#include "postgres/types/decode.h"

extern "C" {
#include "access/nbtree.h"
#include "catalog/index.h"
}

namespace firn {
namespace {

std::unordered_map<Oid, std::shared_ptr<const TableIndexes>> cached_indexes;
uint64_t index_invalidations = 0;

Oid last_indexed_table = InvalidOid;
std::shared_ptr<const TableIndexes> last_indexes;

void ForgetIndexesOf(Datum /*argument*/, Oid relid) {
  ++index_invalidations;
  last_indexed_table = InvalidOid;
  std::erase_if(cached_indexes, [&](const auto& entry) {
    return !OidIsValid(relid) || entry.first == relid ||
           std::ranges::count(entry.second->all, relid, &IndexKey::id) > 0;
  });
}

// The stored form of a type is one-to-one, but another engine may spell a value such as an inet differently.
bool StoresOneSpelling(const Codec& codec) {
  if (codec.base_type == BPCHAROID) return codec.typmod > 0;
  return (ComparesAsStored(codec.storage) && !codec.type.IsFloating()) || codec.storage == Storage::kText ||
         Pg(type_is_enum, codec.base_type);
}

// A B-tree's operator class says whether equal values have the same bytes. Numerics need not, but are stored at one
// scale.
bool EqualsByStoredForm(Relation index, int column, const Codec& codec, RegProcedure equals) {
  if (!StoresOneSpelling(codec)) return false;
  if (equals == F_NUMERIC_EQ) return true;
  const Oid type = index->rd_opcintype[column];
  if (type == BPCHAROID && codec.base_type != BPCHAROID) return false;  // It ignores the spaces at a text's end.
  const Oid equal_image = Pg(get_opfamily_proc, index->rd_opfamily[column], type, type, int16{BTEQUALIMAGE_PROC});
  return OidIsValid(equal_image) &&
         DatumGetBool(Pg(OidFunctionCall1Coll, equal_image, index->rd_indcollation[column], ObjectIdGetDatum(type)));
}

IndexKey::Column DescribeColumn(Relation table, Relation index, int number) {
  IndexKey::Column column{.collation = index->rd_indcollation[number]};
  if (index->rd_rel->relam != BTREE_AM_OID) return column;
  const Oid type = index->rd_opcintype[number];
  const Oid equality = Pg(get_opfamily_member, index->rd_opfamily[number], type, type, int16{BTEqualStrategyNumber});
  if (!OidIsValid(equality)) return column;
  column.equals = Pg(get_opcode, equality);
  if (Pg(op_hashjoinable, equality, TupleDescAttr(RelationGetDescr(index), number)->atttypid))
    Pg(get_op_hash_functions, equality, &column.hash, static_cast<RegProcedure*>(nullptr));
  const AttrNumber attnum = index->rd_index->indkey.values[number];
  if (attnum <= 0) return column;
  const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(table), attnum - 1);
  const Codec codec = Codec::For(attribute.atttypid, attribute.atttypmod, CurrentMemoryContext);
  if (EqualsByStoredForm(index, number, codec, column.equals)) column.plain = attnum;
  return column;
}

std::vector<AttrNumber> ColumnsNeededBy(Relation table, Relation index) {
  Bitmapset* used = nullptr;
  Pg([&] {
    // As they are stored, since the relcache's functions for them would run the owner's code to fold constants.
    for (const AttrNumber part : std::array<AttrNumber, 2>{Anum_pg_index_indexprs, Anum_pg_index_indpred}) {
      bool is_null = false;
      const Datum stored = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, part, &is_null);
      if (!is_null) pull_varattnos(AsNode(stringToNode(TextDatumGetCString(stored))), 1, &used);
    }
    for (int i = 0; i < index->rd_index->indnkeyatts; ++i) {
      const AttrNumber attnum = index->rd_index->indkey.values[i];
      if (attnum > 0) used = bms_add_member(used, attnum - FirstLowInvalidHeapAttributeNumber);
    }
  });
  const auto is_used = [&](int attnum) { return bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, used); };
  std::vector<AttrNumber> attnums;
  for (int i = 0; i < RelationGetNumberOfAttributes(table); ++i) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(RelationGetDescr(table), i);
    if (attribute.attisdropped || attribute.attgenerated == ATTRIBUTE_GENERATED_VIRTUAL) continue;
    if (is_used(attribute.attnum) || is_used(InvalidAttrNumber)) attnums.push_back(attribute.attnum);
  }
  // An expression may depend on a numeric's scale.
  if (heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, nullptr) &&
      heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, nullptr))
    return attnums;
  if (!IsTiered(RelationGetRelid(table))) return attnums;
  const auto layout = DeriveLayout(table, RelationGetDescr(table));
  for (const AttrNumber attnum : std::vector(attnums)) {
    if (layout->Find(ScaleFieldOf(attnum))) attnums.push_back(ScaleFieldOf(attnum));
  }
  return attnums;
}

TableIndexes DescribeIndexes(Relation table) {
  const OwnedContext scratch;
  const InContext scope(scratch.get());
  TableIndexes indexes;
  for (const Oid id : EachOid(Pg(RelationGetIndexList, table))) {
    Relation index = Pg(index_open, id, AccessShareLock);
    const FormData_pg_index& form = *index->rd_index;
    IndexKey& key = indexes.all.emplace_back(IndexKey{id, form.indisunique, form.indisready, form.indnullsnotdistinct});
    indexes.has_key |= form.indisunique;
    indexes.has_deferrable_key |= form.indisunique && !form.indimmediate;
    for (int i = 0; i < form.indnkeyatts; ++i) key.columns.push_back(DescribeColumn(table, index, i));
    key.attnums = ColumnsNeededBy(table, index);
    Pg(index_close, index, AccessShareLock);
  }
  return indexes;
}

}  // namespace

bool IndexKey::IsPlain() const { return std::ranges::count(columns, InvalidAttrNumber, &Column::plain) == 0; }

bool IndexKey::IsHashed() const {
  return is_unique && std::ranges::any_of(columns, [](const Column& column) {
           return column.plain == InvalidAttrNumber && OidIsValid(column.hash);
         });
}

const IndexKey& TableIndexes::Find(Oid index) const {
  const auto found = std::ranges::find(all, index, &IndexKey::id);
  if (found == all.end()) throw InternalError(std::format("index {} is not among those of its table", index));
  return *found;
}

std::shared_ptr<const TableIndexes> IndexesOf(Relation table) {
  [[maybe_unused]] static const bool is_watching = [] {
    CacheRegisterRelcacheCallback(ForgetIndexesOf, 0);
    return true;
  }();
  const Oid relid = RelationGetRelid(table);
  if (const auto found = cached_indexes.find(relid); found != cached_indexes.end()) return found->second;
  const uint64_t before = index_invalidations;
  auto indexes = std::make_shared<const TableIndexes>(DescribeIndexes(table));
  if (index_invalidations == before) cached_indexes[relid] = indexes;
  return indexes;
}

const TableIndexes& PeekAtIndexesOf(Relation table) {
  if (last_indexed_table == RelationGetRelid(table)) return *last_indexes;
  last_indexes = IndexesOf(table);
  last_indexed_table = cached_indexes.contains(RelationGetRelid(table)) ? RelationGetRelid(table) : InvalidOid;
  return *last_indexes;
}

bool KeyValues::IsDistinctFromAll(const IndexKey& key) const {
  return !key.nulls_are_equal && std::ranges::count(std::span(nulls).first(key.columns.size()), true) > 0;
}

KeyMaker::KeyMaker(Relation table, Relation index, SharedLayout layout, std::vector<AttrNumber> attnums)
    : layout_(std::move(layout)), attnums_(std::move(attnums)) {
  const InContext scope(memory_.get());
  Pg([&] {
    state_ = CreateExecutorState();
    context_ = GetPerTupleExprContext(state_);
    context_->ecxt_scantuple = MakeSingleTupleTableSlot(CreateTupleDescCopyConstr(table->rd_att), &TTSOpsVirtual);
    info_ = BuildIndexInfo(index);
    predicate_ = ExecPrepareQual(info_->ii_Predicate, state_);
  });
}

const KeyValues* KeyMaker::OfSlot() {
  return Pg([&]() -> const KeyValues* {
    if (!ExecQual(predicate_, context_)) return nullptr;
    FormIndexDatum(info_, slot(), state_, key_.values.data(), key_.nulls.data());
    return &key_;
  });
}

const KeyValues* KeyMaker::Of(const protocol::Batch& rows, size_t row) {
  ResetExprContext(context_);
  const InContext scope(context_->ecxt_per_tuple_memory);
  TupleTableSlot* values = ExecClearTuple(slot());
  std::memset(values->tts_isnull, 1, values->tts_tupleDescriptor->natts);
  Pg([&] {
    for (size_t i = 0; i < attnums_.size(); ++i)
      DecodeField(layout_->codecs[layout_->Find(attnums_[i]).value()], rows.columns[i], row, values);
  });
  ExecStoreVirtualTuple(values)->tts_tableOid = layout_->relid;
  return OfSlot();
}

const KeyValues* KeyMaker::Of(HeapTuple buffered_row) {
  ResetExprContext(context_);
  const InContext scope(context_->ecxt_per_tuple_memory);
  StoreBufferedRow(*layout_, buffered_row, slot());
  return OfSlot();
}

iceberg::Schema FieldsOf(const TableLayout& layout, const std::vector<AttrNumber>& attnums) {
  iceberg::Schema fields;
  for (const AttrNumber attnum : attnums) fields.push_back(layout.schema()[layout.Find(attnum).value()]);
  return fields;
}

}  // namespace firn
