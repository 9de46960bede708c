#include "postgres/keys/hashed_keys.h"

#include <set>

#include "postgres/pg/own_transactions.h"
#include "postgres/table/as_owner.h"

namespace firn {
namespace {

// Files in which the key of a deleted row cannot be computed, by their digest's name.
std::set<std::pair<std::string, protocol::FileId>> indigestible;

class KeyHasher {
 public:
  explicit KeyHasher(const IndexKey& key) : key_(key) {
    for (const IndexKey::Column& column : key.columns) {
      FmgrInfo& function = functions_.emplace_back();
      if (OidIsValid(column.hash)) Pg(fmgr_info_cxt, column.hash, &function, memory_.get());
    }
  }

  uint32 Of(const KeyValues& row) {
    MemoryContextReset(scratch_.get());
    const InContext scope(scratch_.get());
    return Pg([&] {
      uint32 hash = 0;
      for (size_t i = 0; i < functions_.size(); ++i) {
        if (row.nulls[i] || !OidIsValid(key_.columns[i].hash)) continue;
        hash = hash_combine(
            hash, DatumGetUInt32(FunctionCall1Coll(&functions_[i], key_.columns[i].collation, row.values[i])));
      }
      return hash;
    });
  }

 private:
  const IndexKey& key_;
  std::vector<FmgrInfo> functions_;
  OwnedContext memory_;
  OwnedContext scratch_;
};

// The hash of a composite value changes with the type's attributes, and PostgreSQL rebuilds no index for that.
std::string ShapeOf(Oid type) {
  type = Pg(getBaseType, type);
  for (const auto find_part : {get_element_type, get_multirange_range, get_range_subtype}) {
    if (const Oid part = Pg(find_part, type); OidIsValid(part)) return ShapeOf(part);
  }
  if (Pg(get_typtype, type) != TYPTYPE_COMPOSITE) return "/";
  TupleDesc row = Pg(lookup_rowtype_tupdesc_copy, type, int32{-1});
  std::string shape = "(";
  for (int i = 0; i < row->natts; ++i)
    shape += TupleDescAttr(row, i)->attisdropped ? "-" : ShapeOf(TupleDescAttr(row, i)->atttypid);
  FreeTupleDesc(row);
  return shape + ")";
}

// REINDEX gives the index a new file, and so new digests, as it must after a change to a function or a collation.
std::string DigestName(Relation index) {
  std::string name = std::format("{}/{}/{}", MyDatabaseId, RelationGetRelid(index), index->rd_rel->relfilenode);
  for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); ++i)
    name += ShapeOf(TupleDescAttr(RelationGetDescr(index), i)->atttypid);
  return name;
}

Buffer HashesOfFile(Relation table, Relation index, const IndexKey& key, protocol::TableView view,
                    protocol::FileId file) {
  const SharedLayout layout = LayoutOf(table);
  LookupResult rows =
      LookUp(layout->relid, {.view = std::move(view), .columns = FieldsOf(*layout, key.attnums), .only_file = file});
  Buffer hashes;
  AsOwner(layout->relid, [&] {
    KeyMaker maker(table, index, layout, key.attnums);
    KeyHasher hasher(key);
    protocol::Batch& batch = rows.reply.rows;
    do {
      for (size_t row = 0; row < batch.rows; ++row) {
        const KeyValues* values = maker.Of(batch, row);
        hashes.AppendValue<uint32>(values != nullptr ? hasher.Of(*values) : 0);
      }
    } while (rows.rest && rows.rest->ReceiveBatch(batch));
  });
  return hashes;
}

// A digest serves every version of the table, so it has deleted rows too. An expression may fail for those, as it does
// if they were deleted so that the index could be made.
void Digest(Relation table, Relation index, const IndexKey& key, const protocol::TableView& view,
            protocol::FileId file) {
  protocol::DigestRequest digest{DigestName(index), file};
  if (IsInParallelMode() || indigestible.contains({digest.index, file})) return;
  try {
    InSubtransaction([&] { digest.hashes = HashesOfFile(table, index, key, view, file); });
  } catch (const PostgresError& error) {
    if (ERRCODE_TO_CATEGORY(error.data->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION) throw;
    indigestible.emplace(digest.index, file);
    return;
  }
  AskEngine(std::move(digest), {});
}

}  // namespace

LookupResult LookUpByHash(Relation table, Relation index, const KeyValues& wanted, protocol::LookupRequest request) {
  const auto indexes = IndexesOf(table);
  const IndexKey& key = indexes->Find(RelationGetRelid(index));
  request.key_hash = {DigestName(index), KeyHasher(key).Of(wanted)};
  LookupResult result = LookUp(RelationGetRelid(table), request);
  if (result.reply.undigested.empty()) return result;
  for (const protocol::FileId file : result.reply.undigested) Digest(table, index, key, request.view, file);
  request.key_hash->needs_digests = false;
  return LookUp(RelationGetRelid(table), std::move(request));
}

}  // namespace firn
