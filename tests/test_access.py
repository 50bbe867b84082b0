"""Proxies and public buckets, with mocks on loopback."""

import json
import os
import threading
from urllib.parse import urlsplit

import fsspec
import gcsfs
import pytest
import s3fs
from aiobotocore.session import AioSession
from services import Handler, http_server

from cnvscale import CnvscaleError, storage
from cnvscale.storage import Location


def forget_clients():
    s3fs.S3FileSystem.clear_instance_cache()
    gcsfs.GCSFileSystem.clear_instance_cache()


@pytest.fixture(autouse=True)
def new_clients(monkeypatch):
    """They read the environment once."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(storage, "_lacks_s3_keys", threading.Event())
    monkeypatch.setattr(storage, "_RETRY_SECONDS", 0)
    forget_clients()
    yield
    forget_clients()


def server(text, asked=None):
    class Fixed(Handler):
        def do_GET(self):
            self.answer(200, text)

        def do_CONNECT(self):
            asked.append(self.path)
            self.answer(502)

    return http_server(Fixed)


@pytest.mark.parametrize("protocol", ["http", "s3", "gs"])
@pytest.mark.parametrize(("no_proxy", "expected"), [("", b"proxy"), ("127.0.0.1", b"origin")])
def test_a_proxy_is_used_unless_the_host_is_exempt(monkeypatch, protocol, no_proxy, expected):
    with server(b"origin") as origin, server(b"proxy") as proxy:
        env = {"http_proxy": proxy, "no_proxy": no_proxy, "AWS_ENDPOINT_URL": origin, "STORAGE_EMULATOR_HOST": origin}
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        assert Location(f"{origin}/x" if protocol == "http" else f"{protocol}://bucket/x").read() == expected


def test_https_is_tunnelled_and_the_proxys_password_is_not_shown(monkeypatch):
    asked = []
    with server(b"origin") as origin, server(b"proxy", asked) as proxy:
        monkeypatch.setenv("https_proxy", proxy.replace("://", "://me:SECRET@"))
        with pytest.raises(CnvscaleError, match="502") as refusal:
            Location(origin.replace("http", "https") + "/x").read()
    assert asked == [urlsplit(origin).netloc] and "SECRET" not in str(refusal.value)


class Buckets(Handler):
    """One is public. It knows nobody's keys."""

    def do_GET(self):
        if "/public/" in self.path and "Authorization" not in self.headers:
            self.answer(200, b"data")
        elif "/storage/" in self.path:
            self.answer(403, json.dumps({"error": {"code": 403, "message": "No access"}}).encode())
        else:
            self.answer(403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")


@pytest.fixture
def buckets(monkeypatch):
    with http_server(Buckets) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", url)
        yield


def test_with_no_credentials_s3_is_read_anonymously(buckets, monkeypatch):
    async def none_found(_):
        return None

    monkeypatch.setattr(AioSession, "get_credentials", none_found)
    assert Location("s3://public/x").read() == b"data"
    with pytest.raises(CnvscaleError, match="no credentials were found, so the request was anonymous"):
        Location("s3://private/x").read()


def test_a_denial_names_the_way_to_be_anonymous(buckets, monkeypatch):
    with pytest.raises(CnvscaleError, match="set FSSPEC_GS_TOKEN=anon"):
        Location("gs://private/x").read()
    with pytest.raises(CnvscaleError, match="set FSSPEC_S3_ANON=true"):
        Location("s3://public/x").read()
    fsspec.config.set_conf_env(conf := {}, {"FSSPEC_S3_ANON": "true"})
    monkeypatch.setitem(fsspec.config.conf, "s3", conf["s3"])
    assert Location("s3://public/x").read() == b"data"
