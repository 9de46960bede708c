#pragma once

// C++ forms of everyday PostgreSQL things. They report errors by exception, never by longjmp, so they need no Pg.

#include <ranges>
#include <span>
#include <string>
#include <string_view>

#include "postgres/pg/guard.h"
#include "postgres/pg/wait_events.h"

namespace firn {

// All text inside pg_firn is UTF-8, whatever the database's encoding.
std::string ToUtf8(std::string_view server_text);
// Throws Error for null, which is the name that PostgreSQL's catalogs give for an object that was just dropped.
std::string ToUtf8(const char* server_text);
// Allocated in the current memory context.
char* ToServerText(std::string_view utf8);

std::string TextOf(Datum value);
Datum ToTextDatum(std::string_view utf8);

std::string NameOf(Relation relation);
std::string NameOf(Oid relid);
std::string NameOf(const FormData_pg_attribute& attribute);
// For messages: in quotes, and with its schema unless that is public or the search path leads to it.
std::string TableName(Oid relid);
std::string TypeNameOf(Oid type, int32 typmod = -1);

// InvalidOid if there is none. It takes no lock, so the answer may be out of date by the time that a statement has one.
Oid FindRelation(const RangeVar* name);

// Waits that long, or until the latch is set, and then honours a cancel.
void Sleep(long milliseconds, uint32 wait_event_info);
inline void Sleep(long milliseconds, WaitEvent event) { Sleep(milliseconds, Pg(WaitEventInfo, event)); }

// The pointers in `list`, for a range-based loop.
template <class T>
auto Each(const List* list) {
  return std::span(list == NIL ? nullptr : list->elements, list_length(list)) |
         std::views::transform([](const ListCell& cell) { return static_cast<T*>(cell.ptr_value); });
}

inline auto EachOid(const List* list) {
  return std::span(list == NIL ? nullptr : list->elements, list_length(list)) |
         std::views::transform([](const ListCell& cell) { return cell.oid_value; });
}

// `node` as a T, or null if it is something else.
#define FIRN_AS(T, node) \
  ((node) != nullptr && IsA(node, T) ? static_cast<T*>(const_cast<void*>(static_cast<const void*>(node))) : nullptr)

inline Node* AsNode(const void* node) { return static_cast<Node*>(const_cast<void*>(node)); }

// Whether `test` holds for any node of the expression or list.
template <class Test>
bool AnyNode(const void* expression, Test test) {
  struct Walker {
    static bool Visit(Node* node, void* context) {
      if (node == nullptr) return false;
      return (*static_cast<Test*>(context))(node) || expression_tree_walker_impl(node, Visit, context);
    }
  };
  return Pg(Walker::Visit, AsNode(expression), static_cast<void*>(&test));
}

// A memory context that lives as long as this object, whatever happens to the transaction.
class OwnedContext {
 public:
  OwnedContext();
  OwnedContext(const OwnedContext&) = delete;
  OwnedContext& operator=(const OwnedContext&) = delete;
  ~OwnedContext() { MemoryContextDelete(context_); }

  MemoryContext get() const { return context_; }

 private:
  MemoryContext context_;
};

// Makes a memory context current for a scope.
class InContext {
 public:
  explicit InContext(MemoryContext context) : previous_(MemoryContextSwitchTo(context)) {}
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() { MemoryContextSwitchTo(previous_); }

 private:
  MemoryContext previous_;
};

// An open relation; false if it does not exist. The lock is kept to the end of the transaction.
class OpenRelation {
 public:
  OpenRelation(Oid relid, LOCKMODE lock)
      : relation_(OidIsValid(relid) ? Pg(try_relation_open, relid, lock) : nullptr) {}
  OpenRelation(const OpenRelation&) = delete;
  OpenRelation& operator=(const OpenRelation&) = delete;
  ~OpenRelation() {
    // After an error the abort closes it.
    if (relation_ != nullptr && std::uncaught_exceptions() == exceptions_) relation_close(relation_, NoLock);
  }

  explicit operator bool() const { return relation_ != nullptr; }
  Relation get() const { return relation_; }
  Relation operator->() const { return relation_; }

 private:
  Relation relation_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace firn
