"""The README's first screen, the demo, and the promises of the two scripts."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from firn_tools import demo
from firn_tools.cluster import ROOT
from firn_tools.datasets import FLIGHTS_FOLDER
from manual import blocks_of, text_of


def shell(script, folder, **options):
    return subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True, **options)


def test_the_readme_takes_a_newcomer_to_a_tiered_table(tmp_path):
    commands, tiering, query, output = (text for _, text in blocks_of("README.md")[:4])
    commands += re.search("`(scripts/cluster stop .*?)`", text_of("README.md")).group(1)
    (tmp_path / "scripts").mkdir()
    for name in ("env", "cluster"):  # So that the cluster is made here, and not in the clone.
        (tmp_path / "scripts" / name).write_text(f'#!/bin/sh\nexec "{ROOT}/scripts/{name}" "$@"\n')
        (tmp_path / "scripts" / name).chmod(0o755)
    result = shell(
        commands,
        tmp_path,
        input=f"{tiering}\\echo QUERY\n{query}",
        env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)},
    )
    assert result.returncode == 0 and "ERROR" not in result.stderr, result.stderr
    assert result.stdout.split("QUERY")[1].split() == output.split()
    assert not (tmp_path / "demo-cluster/data/postmaster.pid").exists()


@pytest.mark.skipif(not FLIGHTS_FOLDER.is_dir(), reason="../shared/fixtures/flights is absent")
def test_the_demo_tiers_flights_and_orders_with_their_keys():
    output = subprocess.check_output([sys.executable, "-m", "firn_tools.demo"], cwd=ROOT / "tools", text=True)
    for part in ("New York flights", "Moved 336,776 rows", "Query Pushdown", "Size:", "Query:", "scripts/env psql"):
        assert part in output
    for kind in output.split("tiered in place"):
        assert "duplicate key value" in kind and "UPDATE 1" in kind and "Size:" in kind
    assert "of 100,000 rows" in output


def test_the_demo_generates_events_where_there_are_no_flights(monkeypatch, tmp_path, capfd):
    monkeypatch.setattr(demo, "FLIGHTS_FOLDER", tmp_path / "absent")
    monkeypatch.setattr(demo, "GENERATED_EVENTS", 5000)
    monkeypatch.setattr(demo, "ORDERS", 1000)
    demo.main()
    output = capfd.readouterr().out
    assert "generated events" in output and "Moved 5,000 rows" in output


def test_env_keeps_directory_variables_and_status_when_nested(tmp_path):
    env = ROOT / "scripts/env"
    result = shell(f"""MINE='a b' '{env}' '{env}' sh -c 'pwd; echo "$MINE"; exit 7'""", tmp_path)
    assert (result.returncode, result.stdout) == (7, f"{tmp_path}\na b\n")


def test_without_conda_the_first_line_says_how_to_get_it(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("Makefile", "environment.yml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "bin").mkdir()
    for program in ("bash", "make", "dirname", "cmp"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    result = shell("make demo 2>&1", tmp_path, env={"PATH": str(tmp_path / "bin")})
    assert result.returncode != 0 and "needs micromamba, mamba or conda" in result.stdout.splitlines()[0]


def test_a_cluster_takes_settings_and_holds_none_of_the_callers_streams(tmp_path):
    cluster = ROOT / "scripts/cluster"
    read_end, write_end = os.pipe()
    try:
        for value in ("it's one", "two"):  # The second start finds it running.
            show = f"""psql -XAt "$('{cluster}' start c "cluster_name={value}")" -c 'SHOW cluster_name'"""
            assert shell(show, tmp_path, pass_fds=[write_end]).stdout == f"{value}\n"
        os.close(write_end)
        assert os.read(read_end, 1) == b""
    finally:
        assert shell(f"'{cluster}' stop c", tmp_path).returncode == 0
