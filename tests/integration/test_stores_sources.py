"""Each form of SOURCE, and what listing it costs, with the store clients alone."""

import itertools

import pytest

from support.faulty_s3 import is_listing
from support.paper_bucket import PaperBucket, listing_page, token
from support.probe import probe

KEYS = [
    "train/000.tar",
    "train/001.tar",
    "train/002.tar",
    "train/notes.txt",
    "train/old/000.tar",
    "train2/000.tar",
    "val/000.tar",
    "tf/set-00000-of-00002.gz",
    "tf/set-00001-of-00002.gz",
    "tf/icon@2.png",
    "odd/{0..1}*",
]


def under(top, *paths):
    """The files that a dataset should have; each object holds its own key."""
    return {path: (top + path).encode() for path in paths}


TRAIN = under("train/", "000.tar", "001.tar", "002.tar", "notes.txt", "old/000.tar")
FORMS = {
    "train/": TRAIN,
    "train": TRAIN,
    "train/001.tar": under("train/", "001.tar"),
    "train/{000..001}.tar": under("train/", "000.tar", "001.tar"),
    "train/*.tar": under("train/", "000.tar", "001.tar", "002.tar"),
    "train/*/": under("train/", "old/000.tar"),
    "train/{notes.txt,*2.tar}": under("train/", "notes.txt", "002.tar"),
    "train/*.none": {},
    "{train,val}/000.tar": under("", "train/000.tar", "val/000.tar"),
    "{train2,val}": under("", "train2/000.tar", "val/000.tar"),
    "{train2,val}/": under("", "train2/000.tar", "val/000.tar"),
    "t*/000.tar": under("", "train/000.tar", "train2/000.tar"),
    "tf/set@2.gz": under("tf/", "set-00000-of-00002.gz", "set-00001-of-00002.gz"),
    "tf/icon@2.png": under("tf/", "icon@2.png"),
    r"odd/\{0..1\}\*": under("odd/", "{0..1}*"),
}
MISSING = {
    "tra": "tra",
    "train/{000..003}.tar": "train/003.tar",
    "train/{000..999999}.tar": "train/000000.tar",
    "train/{gone.txt,*.tar}": "train/gone.txt",
    "tf/set@3.gz": "tf/set-00000-of-00003.gz",
}


@pytest.fixture(params=["bucket", "directory_store"])
def filled(request, sandbox):
    """(the store, a probe of it)"""
    store = request.getfixturevalue(request.param)
    store.put_all("", {key: key.encode() for key in KEYS})
    sandbox.env |= store.env
    settings = {"root": store.root} if store.kind == "directory" else {"page_size": 2}
    return store, lambda source, **options: probe(sandbox, source, **options, **settings)


@pytest.fixture
def proxy(proxy, sandbox):
    sandbox.env |= proxy.env
    return proxy


def write_list(sandbox, text):
    (sandbox.root / "list").write_text(text)
    return f"@{sandbox.root / 'list'}"


def test_every_form_gives_its_files_and_no_others(filled):
    store, look = filled
    assert {form: look(store.url(form)).files for form in FORMS} == FORMS


def test_a_name_that_does_not_exist_is_named(filled):
    store, look = filled
    for form, name in MISSING.items():
        assert store.url(name).removeprefix("file://") in look(store.url(form), expect=3).message


def test_a_list_reads_the_same_however_it_was_saved(filled, sandbox):
    store, look = filled
    first, second = store.url("train/001.tar"), store.url("train/old/").removeprefix("file://")
    source = write_list(sandbox, f"\ufeff# shards\r\n\r\n  {first} \r\n\t{second}\r\n{first}")
    assert look(source).files == under("train/", "001.tar", "old/000.tar")


def test_a_list_over_several_buckets_has_paths_that_begin_with_the_bucket(sandbox, proxy):
    buckets = [proxy.server.new_bucket() for _ in range(2)]
    files = {f"d/{n}": b"%d" % n for n in range(20)}
    for bucket in buckets:
        bucket.put_all("", files)
    source = write_list(sandbox, "\n".join(b.url(key) for key in files for b in buckets))
    expected = {f"{b.name}/{key}": data for b in buckets for key, data in files.items()}
    assert probe(sandbox, source).files == expected
    assert len(proxy.requests) == 2 + len(expected)


def test_many_names_are_found_by_listing(sandbox, proxy):
    names = [f"{n:05}.tar" for n in range(5000)]
    PaperBucket(proxy, {f"d/{name}": b"x" for name in names})
    listed = write_list(sandbox, "\n".join(f"s3://paper/d/{name}" for name in names))
    for source in ("s3://paper/d/{00000..04999}.tar", listed):
        proxy.forget()
        assert list(probe(sandbox, source, read=False).sizes) == names
        assert len(proxy.requests) == 5


def test_a_million_names_that_are_mostly_missing_fail_in_few_requests(sandbox, proxy):
    PaperBucket(proxy, {f"d/{n:06}": b"x" for n in range(3)})
    message = probe(sandbox, "s3://paper/d/{000000..999999}", read=False, expect=3).message
    assert "d/000003, which does not exist (and 999996 more)" in message
    assert len(proxy.requests) < 100


def test_a_few_names_among_very_many_keys_are_looked_up(sandbox, proxy):
    PaperBucket(proxy, {f"d/{n:05}": b"x" for n in range(50000)})
    sizes = probe(sandbox, "s3://paper/d/{00000..49999..1000}", read=False).sizes
    assert sorted(sizes) == [f"{n:05}" for n in range(0, 50000, 1000)]
    assert len(proxy.listings) == 3


def test_a_name_with_dots_is_never_sent_to_the_store(sandbox, proxy, bucket):
    bucket.put_all("", {"open/a": b"a", "secret": b"s"})
    outcome = probe(sandbox, bucket.url("open/{a,../secret}"))
    assert (list(outcome.files), list(outcome.skipped)) == (["a"], ["open/../secret"])
    probe(sandbox, bucket.url("open/../secret"), expect=2)
    assert not any("secret" in request.path for request in proxy.requests)


def test_keys_that_cannot_be_files_are_skipped_with_a_reason(sandbox, proxy):
    unfit = {
        "d//x": "//",
        "d/./y": "'.'",
        "d/../z": "'..'",
        "d/e/": "data",
        "d/" + "n" * 256: "255",
    }
    fit = {"d/ok": b"ok", "d/" + "n" * 255: b"n", "d/": b"", "d/empty/": b""}
    PaperBucket(proxy, dict.fromkeys([*unfit, "d/nul\0"], b"x") | fit)
    outcome = probe(sandbox, "s3://paper/d/")
    assert outcome.files == {"ok": b"ok", "n" * 255: b"n", "empty/": b""}
    assert outcome.skipped.keys() == {*unfit, "d/nul%00"}
    assert all(words in outcome.skipped[key] for key, words in unfit.items())


def test_only_the_last_page_ends_a_listing(sandbox, proxy):
    pages = {
        None: listing_page({}, token("a+b/c =")),
        "a+b/c =": listing_page({"d/2": b"x"}, token("%41")),
        "%41": listing_page({"d/1": b"x"}, token("end")),
        "end": listing_page({}),
    }
    proxy.intercept(lambda r, _: pages[r.query.get("continuation-token")], when=is_listing)
    assert probe(sandbox, "s3://paper/d/", read=False).sizes == {"1": 1, "2": 1}


def test_a_token_that_the_store_garbled_is_not_followed(sandbox, proxy):
    pages = {
        None: listing_page({"d/\x03": b"x"}, token("d/\ufffd")),
        "d/\x03": listing_page({"d/a": b"x"}),
    }
    proxy.intercept(lambda request, _: pages[request.query.get("marker")], when=is_listing)
    assert probe(sandbox, "s3://paper/d/", read=False).sizes == {"\x03": 1, "a": 1}


def test_a_store_with_only_the_first_version_of_listing_is_paged_by_marker(sandbox, proxy):
    pages = {None: listing_page({"d/a b": b"x"}, "<Marker/>"), "d/a b": listing_page({"d/c": b"x"})}
    proxy.intercept(lambda request, _: pages[request.query.get("marker")], when=is_listing)
    assert probe(sandbox, "s3://paper/d/", read=False).sizes == {"a b": 1, "c": 1}


@pytest.mark.parametrize(
    ("status", "code", "unknown"),
    [
        (501, "NotImplemented", {"list-type"}),
        (400, "InvalidArgument", {"list-type", "encoding-type"}),
    ],
)
def test_a_store_that_refuses_newer_listings_is_asked_the_old_way(
    sandbox, proxy, bucket, status, code, unknown
):
    files = dict.fromkeys(["a b", "a+b", "c%41", "d", "e"], b"x")
    proxy.fail(status, code, when=lambda request: unknown & request.query.keys())
    assert probe(sandbox, bucket.put_all("d/", files), page_size=2).files == files
    assert [request.status for request in proxy.listings].count(status) == len(unknown)
    bucket.put_all("d/", {f"b+{n}/deeper": b"y" for n in range(4)})
    assert probe(sandbox, bucket.url("d/*"), page_size=2).files == files


@pytest.mark.parametrize(
    ("endings", "words"),
    [([token("a")], "again"), ([*map(token, "abc")], "again"), ([" "], "not where")],
    ids=["repeat", "cycle", "no token"],
)
def test_a_listing_that_cannot_end_is_an_error(sandbox, proxy, endings, words):
    more = itertools.cycle(endings)
    proxy.intercept(lambda *_: listing_page({"d/a": b"x"}, next(more)), when=is_listing)
    assert words in probe(sandbox, "s3://paper/d/", read=False, expect=1).message
