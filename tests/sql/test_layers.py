"""The linter's check that includes in src/postgres run one way."""

import pytest

from firn_tools.layers import upward_includes


@pytest.mark.parametrize(
    "source, include, complaint",
    [
        ("table/a.cpp", "postgres/table/b.h", None),
        ("table/a.cpp", "postgres/pg/versions/copy.h", None),
        ("table/a.cpp", "common/text.h", None),
        ("table/a.h", "postgres/ddl/sync.h", "table may not include postgres/ddl/sync.h"),
        ("pg/versions/a.cpp", "postgres/types/codec.h", "pg may not include postgres/types/codec.h"),
        ("table/a.cpp", "../ddl/sync.h", "table may not include ../ddl/sync.h"),
        ("attic/a.cpp", "common/text.h", "attic has no place in the order of layers.py"),
    ],
)
def test_only_upward_includes_are_refused(tmp_path, source, include, complaint):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{include}"\n')
    assert [found.rpartition(": ")[2] for found in upward_includes(tmp_path)] == ([complaint] if complaint else [])
