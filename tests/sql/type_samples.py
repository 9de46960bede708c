"""Every kind of type, with values at its edges."""

from versions import since

OWN_TYPES = """
    CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy');
    CREATE DOMAIN price AS numeric(10,2) CHECK (VALUE >= 0);
    CREATE DOMAIN ints AS int[];
    CREATE TYPE pair AS (gone int, a int, "A" text, span interval);
    ALTER TYPE pair DROP ATTRIBUTE gone;
    CREATE TYPE nest AS (p pair, ps pair[], tags text[])"""

# Type, the Iceberg type that the design gives it, values.
TYPES = [
    ("bool", "boolean", ["t", "f"]),
    ("int2", "int", ["-32768", "32767"]),
    ("int4", "int", ["-2147483648", "2147483647"]),
    ("int8", "long", ["-9223372036854775808", "9223372036854775807"]),
    ("oid", "long", ["0", "4294967295"]),
    ("float4", "float", ["NaN", "Infinity", "-Infinity", "-0", "0", "0", "-0", "1e-45", "0.1"]),
    ("float8", "double", ["NaN", "Infinity", "-Infinity", "0", "-0", "0", "-0", "5e-324", "0.1"]),
    ("date", "date", ["4713-01-01 BC", "0001-01-01 BC", "2024-02-03", "5874897-12-31"]),
    ("time", "time", ["00:00", "23:59:59.999999"]),
    ("timestamp", "timestamp", ["4713-01-01 BC", "1969-12-31 23:59:59.999999", "293999-12-31 23:59:59.999999"]),
    ("timestamptz", "timestamptz", ["0001-01-01 00:00Z BC", "2024-03-31 02:30+05:45"]),
    ("uuid", "uuid", ["00000000-0000-0000-0000-000000000001", "f79c3e09-677c-4bbd-a479-3f349cb785e7"]),
    ("bytea", "binary", ["\\x", "\\x00ff5c27"]),
    ("numeric(4,1)", "decimal(4, 1)", ["-999.9", "0", "0.1"]),
    ("numeric(9,9)", "decimal(9, 9)", ["0.000000001", "-0.999999999"]),
    ("numeric(18,3)", "decimal(18, 3)", ["999999999999999.999", "-10000", "1.28"]),
    ("numeric(38,0)", "decimal(38, 0)", ["9" * 38, "-" + "9" * 38, "10000"]),
    ("numeric(38,37)", "decimal(38, 37)", ["9." + "9" * 37, "-1e-37"]),
    ("numeric(3,-2)", "decimal(5, 0)", ["12345", "-99900"]),
    ("numeric(2,5)", "decimal(5, 5)", ["0.00099"]),
    ("numeric", "decimal(38, 9)", ["12345678901234567890.123", "0", "-0.000000001", "1000000", "9" * 29]),
    ("numeric(60,20)", "string", ["1" * 40 + ".5", "NaN"]),
    ("text", "string", ["", "ß\U0001f600'\"\\\n", "x" * 100_000]),
    ("varchar(3)", "string", ["ab ", ""]),
    ("char(3)", "string", ["a", ""]),
    ('"char"', "string", ["a", "\\377"]),
    ("name", "string", ["n"]),
    ("json", "string", ['{"a":1,  "a":2}', "null"]),
    ("jsonb", "string", ['{"b": [1.50, null, {}], "aa": "\\u00e9\\n\\u0001"}', "null", "1e400", '"s"', "[]"]),
    ("xml", "string", ["<a>b</a>", "text"]),
    ("mood", "string", ["happy", "sad"]),
    ("timetz", "string", ["12:00+05:30"]),
    ("money", "string", ["-92233720368547758.08", "0.05"]),
    ("inet", "string", ["10.1.2.3/8", "::1"]),
    ("bit(3)", "string", ["101"]),
    ("point", "string", ["(0.1,0.30000000000000004)"]),
    ("tstzrange", "string", ["[2024-02-03 04:05Z,infinity)", "empty"]),
    ("datemultirange", "string", ["{[2024-02-03,2024-03-02)}"]),
    ("tsvector", "string", ["a:1 b:2"]),
    ("int2vector", "string", ["1 2"]),
    ("regclass", "string", ["pg_class"]),
    ("price", "decimal(10, 2)", ["3.75"]),
    ("interval", "struct", ["1 microsecond", "-1 year 2 days -03:04:05.678", *since(17, "infinity")]),
    ("int[]", "list", ["{}", "{1,NULL,3}", "{NULL}"]),
    ("numeric(5,2)[]", "list", ["{1.5,NULL}"]),
    ("text[]", "list", ['{"",NULL,"NULL"}']),
    ("mood[]", "list", ["{ok,sad}"]),
    ("ints[]", "list", ['{"{1,2}",NULL,"{}"}']),
    ("pair", "struct", ['(1,x,"1 day")', "(,,)"]),
    ("nest", "struct", ['("(1,x,)","{""(2,y,)"",NULL}",{a})', "(,{},)", "(,,)"]),
]
