"""Holds the sources' includes to the table in docs/architecture.md."""

import re

import pytest
from harness import CHECKOUT

SHARED = ("common/", "thrift/", "wire/")
MAY_INCLUDE = {
    "common": ("common/",),
    "thrift": SHARED,
    "resourcemanager": (*SHARED, "resourcemanager/"),
    "nodemanager": (*SHARED, "nodemanager/"),
    "mrruntime": (*SHARED, "mrruntime/", "heddle/"),
    "mrruntime/job": (*SHARED, "mrruntime/job/", "heddle/"),
    "appmaster/shell": (*SHARED, "appmaster/sdk/", "heddle/master.h", "appmaster/shell/"),
    "appmaster/services": (*SHARED, "appmaster/sdk/", "heddle/master.h", "appmaster/services/"),
    "appmaster/sdk": (*SHARED, "appmaster/sdk/", "heddle/master.h"),
    "appmaster/mapreduce": (*SHARED, "appmaster/sdk/", "heddle/master.h", "appmaster/mapreduce/", "mrruntime/job/"),
}


def includes(folder, pattern=r'"(.*/.*)"'):
    sources = [path for path in (CHECKOUT / folder).rglob("*") if path.suffix in (".h", ".cpp")]
    assert sources
    return [
        (str(path.relative_to(CHECKOUT)), name)
        for path in sources
        for name in re.findall(rf"^#include {pattern}", path.read_text(), re.MULTILINE)
    ]


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_part_includes_only_what_it_may_use(folder):
    assert [found for found in includes(folder) if not found[1].startswith(MAY_INCLUDE[folder])] == []


def test_the_job_librarys_headers_stand_alone():
    assert includes("mrruntime/include", r'["<](.*/.*)[">]') == []


def test_built_in_jobs_use_only_the_public_library():
    private = [found for found in includes("mrruntime/examples") if found[1] != "mrruntime/examples/examples.h"]
    assert [found for found in private if "catalog" not in found[0]] == []


def test_only_the_event_loop_the_launcher_and_the_transports_include_asio():
    users = {path for part in (*MAY_INCLUDE, "client") for path, _ in includes(part, r"<(boost/asio.*)>")}
    assert {
        path
        for path in users
        if not re.match(r"common/(asio|event_loop|process)\.cpp|thrift/(acceptor|transport_)", path)
    } == set()
