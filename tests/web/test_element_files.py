"""The elements' files, as the router serves them."""

import gzip
from pathlib import Path

import pytest
from support.web import Site, node_package

import mentorgraph.web

STATIC = Path(mentorgraph.web.__file__).with_name("static")


@pytest.mark.slow
def test_they_need_no_sign_in_are_kept_by_browsers_and_stay_under_100_kb(desk):
    client = Site(desk).client
    names = [
        path.relative_to(STATIC).as_posix() for path in STATIC.rglob("*") if path.suffix in (".js", ".mjs", ".css")
    ]
    responses = [client.get(f"/{name}") for name in names]
    assert {(response.status_code, response.headers["content-encoding"]) for response in responses} == {(200, "gzip")}
    assert sum(len(gzip.compress(response.content)) for response in responses) < 100_000
    assert client.get(f"/{names[0]}", headers={"If-None-Match": responses[0].headers["etag"]}).status_code == 304
    assert [client.get(f"/widget/{name}").status_code for name in ("%2e%2e/%2e%2e/router.py", "nothing.js")] == [
        404,
        404,
    ]


def test_each_vendored_library_is_its_pinned_package_with_its_licence():
    for folder in (STATIC / "widget" / "vendor").iterdir():
        package = node_package(folder.name)
        assert (folder / "LICENSE").is_file()
        for copy in filter(Path.is_file, folder.rglob("*")):
            assert copy.read_bytes() in [original.read_bytes() for original in package.rglob(copy.name)], copy
