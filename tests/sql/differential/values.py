"""Columns of awkward values."""

from dataclasses import dataclass

from versions import since


@dataclass(frozen=True)
class Column:
    declared: str
    type: str
    stored: list


def words(text):
    return text.split("|")


FLOATS = words(
    "NaN|Infinity|-Infinity|0|-0|0.1|0.5|1|-1|2|2.5|-3.5|32767.5|16777217|2147483647.5|9.223372036854775807e18"
)
TEXTS = [
    *words(
        r"|a|B|ab|ab |  ab|a_b|a\_b|a%|%|_|\|%b|é|É|ß|İi|ǅ|ΑΣ|😀x|a,b,,c|,|k|0|1|-1| 12 |1.5|1e3|0x1F|1_000|NaN|-inf"
    ),
    *["99999999999", "1e400", "1e-50", "e\u0301", "a\nb", "it's", "z" * 40 + "a"],
]
# Some letters end in the highest byte that UTF-8 allows there, which matters to whatever counts up from a prefix.
SCRIPTS = [
    *words("топор|топ|пп|Топь|ёж|οδός|Οδός|ÿes|¿qué|中文字|丿乀|ひらがな|한국어|مرحبا|שלום|हिन्दी|ไทย|😿😀|a"),
    *["\x7fz", "\u07ffz", "\ud7ffz", "\uffffz", "\U0010ffffz"],
]
INSTANTS = words(
    "0001-01-01 00:00 BC|0044-03-15 12:00 BC|1582-10-10 01:02:03|1883-11-18 17:00|1969-12-31 23:59:59.999999|"
    "2000-01-01 00:00|2001-01-01 00:00:01.5|2021-01-03 23:00|2024-01-31 00:00|2024-02-29 12:30|2024-03-10 02:30|"
    "2024-03-10 07:00|2024-11-03 01:30|2024-11-03 05:30|2018-11-04 00:30|2011-12-30 10:00|2500-07-01 00:00|"
    "9999-12-31 23:59:59|200000-06-01 00:00"
)
JSONS = [
    *words('null|true|1|1.0|1e2|-0.50|"a"|"k"|""|[]|{}|[1, 2, [3]]|["a", "k", null]|[{"a": 1}]|{"a": 1}|{"a": 1.0}'),
    *['{"a": {"a": [1, "x"], "k": null}, "B": "é\\n\\"\\u0001"}', '{"0": "zero", "": 2, "k": [1, 2]}', "[[1, 2], 1]"],
]

COLUMNS = {
    "s": Column("int2", "int2", words("-32768|-1|0|1|2|7|32767")),
    "i": Column("int4", "int4", words("-2147483648|-11|-2|-1|0|1|2|3|10|40000|2147483647")),
    "k": Column("int4", "int4", words("-1|0|1|2|3")),
    "l": Column(
        "int8", "int8", words("-9223372036854775808|-7|-1|0|2|3000000000|9007199254740993|9223372036854775807")
    ),
    "o": Column("oid", "oid", words("0|1|4294967295")),
    "r": Column("float4", "float4", [*FLOATS, "3.4e38", "1e-45"]),
    "f": Column("float8", "float8", [*FLOATS, "1e308", "5e-324", "1e-300", "710", "123456789.123456789"]),
    "g": Column("float8", "float8", words("0.25|1|-2|3.5|1024")),  # They add up exactly, in any order.
    "n": Column("numeric(6,2)", "numeric", words("-9999.99|-0.01|0|0.5|1|1.5|2.5|3|9999.99")),
    "m": Column("numeric(18,0)", "numeric", ["9" * 18, "-1", "0", "3", "10000", "9999999999"]),
    "w": Column("numeric(38,3)", "numeric", ["-" + "9" * 35, "0.001", "1", "-2.5", "9" * 35 + ".999"]),
    "n4": Column("numeric(4,1)", "numeric", words("-999.9|0|0.5|1|999.9")),
    "n19": Column("numeric(19,19)", "numeric", ["0", "0.5", "-0." + "9" * 19, "1e-19"]),
    # Iceberg has no decimals of these widths.
    "n39": Column("numeric(39,0)", "numeric", ["9" * 39, "-1", "0", "3", "100"]),
    "hundreds": Column("numeric(38,-2)", "numeric", ["9" * 38 + "00", "-100", "0", "100"]),
    "tiny": Column("numeric(38,40)", "numeric", ["0", "1e-40", "-0.001", "0.00" + "9" * 38]),
    "p": Column("numeric", "numeric", ["1.5", "0", "-0.000000001", "100", "1.23456", "9" * 29]),
    "t": Column("text", "text", TEXTS),
    "x": Column('text COLLATE "C"', "text", [*TEXTS, *SCRIPTS]),
    "ws": Column("text", "text", SCRIPTS),
    "v": Column("varchar(3)", "varchar", words("a|B|a |é|12||топ")),
    "c": Column("char(3)", "bpchar", words("a|a  |b|B|é|| a|a\t")),
    "cc": Column("char(5)", "bpchar", words("a|b|abcde")),
    "y": Column("bytea", "bytea", words(r"|\x00|\x41|\x4142|\xff")),
    "u": Column("uuid", "uuid", ["0" * 31 + "1", "7" + "f" * 31, "f79c3e09677c4bbda4793f349cb785e7"]),
    "b": Column("bool", "bool", words("true|false")),
    "d": Column("date", "date", [*INSTANTS, "4713-01-01 BC", "300000-01-01"]),
    "h": Column("time", "time", words("00:00|12:00:00.5|23:59:59.999999")),
    "a": Column("timestamp", "timestamp", INSTANTS),
    "z": Column("timestamptz", "timestamptz", INSTANTS),
    "q": Column(
        "interval",
        "interval",
        words("0|1 day|24 hours|1 mon|30 days|-1 year 2 mons -3 days 04:05:06.7|15 min|1 us|-1 hour|170000000 years"),
    ),
    "e": Column("mood", "mood", words("sad|ok|happy")),
    "ip": Column(
        "inet", "inet", words("10.0.0.1|10.0.0.1/8|10.0.0.0/8|10.1.2.3/16|9.255.0.1|0.0.0.0/0|::1|fe80::1/10")
    ),
    "j": Column("jsonb", "jsonb", JSONS),
    "ia": Column("int4[]", "_int4", words("{}|{1}|{1,2,3}|{NULL}|{1,NULL}|{3,3,-1}")),
    "ta": Column("text[]", "_text", words('{}|{a}|{a,B,"a b"}|{NULL,a}|{k,0}')),
}

# What a query may name, though no table of ours can hold it.
UNSTORED = {
    "numeric": words("NaN|Infinity|-Infinity|1.499|-0.005|1.50|1e36|1e50|0.00000000000000000000000000000000000000001"),
    "date": words("infinity|-infinity|5874897-12-31"),
    "time": ["24:00"],
    "timestamp": words("infinity|-infinity|294276-12-31"),
    "timestamptz": words("infinity|-infinity|294276-01-01"),
    "interval": [*since(17, "infinity", "-infinity"), "2400000000 hours"],
    "bpchar": words("abcd|a      "),
    "_int4": words("{{1,2},{3,4}}|[5:6]={1,2}"),
}

# Values of these types may be equal and still print differently; PostgreSQL leaves open which stands for a group.
HASHES = {
    "float4": "hashfloat4",
    "float8": "hashfloat8",
    "numeric": "hash_numeric",
    "bpchar": "hashbpchar",
    "interval": "interval_hash",
    "jsonb": "jsonb_hash",
}

TYPES = sorted({column.type for column in COLUMNS.values()})
ZONES = words("UTC|America/New_York|America/Sao_Paulo|Pacific/Apia|Australia/Lord_Howe|Asia/Kathmandu|CET|UTC+3")
UNITS = words(
    "microseconds|milliseconds|second|minute|hour|day|week|MONTH|quarter|year|decade|century|millennium|"
    "dow|isodow|doy|isoyear|epoch|julian"
)


def literal(text, type):
    return "NULL::" + type if text is None else "'" + text.replace("'", "''") + "'::" + type


def values_of(type):
    stored = [value for column in COLUMNS.values() if column.type == type for value in column.stored]
    return stored + UNSTORED.get(type, [])
