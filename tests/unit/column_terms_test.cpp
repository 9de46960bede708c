#include "iceberg/values/column_terms.h"

#include <gtest/gtest.h>

#include "common/error.h"

namespace firn::iceberg {
namespace {

TEST(ColumnTerms, NamesFollowSqlsRules) {
  EXPECT_EQ(FormatTerms(ParsePartitionBy(R"( Months( TS ),BUCKET(16,"A ""b"""), month, identity(x) )")),
            R"(month(ts), bucket(16, "A ""b"""), month, x)");
  EXPECT_EQ(FormatTerms(ParseSortBy("a asc nulls first, desc DESC NULLS FIRST, c desc nulls last")),
            "a NULLS FIRST, desc DESC, c DESC NULLS LAST");
}

TEST(ColumnTerms, BadSyntaxIsRefused) {
  for (const char* text : {",", "a,", "a b", "month(", "month(a", "bucket(a)", "bucket(-1, a)", "bucket(2147483648, a)",
                           "truncate(2 a)", "\"a", "void(a)", "1"}) {
    EXPECT_THROW(ParsePartitionBy(text), Error) << text;
  }
  EXPECT_THROW(ParseSortBy("a nulls"), Error);
}

}  // namespace
}  // namespace firn::iceberg
