"""libcurl opens its own sockets, and is refused on the same terms as Python's."""

import asyncio
import io
import json
from contextlib import closing, suppress

import curl_cffi
import pycurl
import pytest

from llmcassette import CassetteMiss, CassetteWarning
from tests.interception.libraries import CALL, CHAT
from tests.support.server import Reply

BODY = json.dumps(CALL).encode()
OWN_BODY = b'{"question": "Hello"}'
CURL_ERRORS = (curl_cffi.CurlError, pycurl.error)


@pytest.fixture(autouse=True)
def _plain_answers(server):
    server.respond = lambda seen: Reply(b"live")


def with_curl_cffi(url, body):
    return curl_cffi.post(url, data=body).content


def with_curl_cffi_stream(url, body):
    with curl_cffi.Session() as session, session.stream("POST", url, data=body) as response:
        return b"".join(response.iter_content())


def with_curl_cffi_async(url, body):
    async def post():
        async with curl_cffi.AsyncSession() as session:
            return (await session.post(url, data=body)).content

    return asyncio.run(post())


def handle_for(url, body):
    handle = pycurl.Curl()
    handle.setopt(pycurl.URL, url)
    handle.setopt(pycurl.POSTFIELDS, body)
    return handle


def with_pycurl(url, body):
    with closing(handle_for(url, body)) as handle:
        return handle.perform_rb()


def with_pycurl_multi(url, body):
    with closing(pycurl.CurlMulti()) as multi, closing(handle_for(url, body)) as handle:
        handle.setopt(pycurl.WRITEDATA, received := io.BytesIO())
        multi.add_handle(handle)
        while multi.perform()[1]:
            multi.select(0.05)
        for _, code, message in multi.info_read()[2]:
            raise pycurl.error(code, message)
        return received.getvalue()


each_curl = pytest.mark.parametrize(
    "post", [with_curl_cffi, with_curl_cffi_stream, with_curl_cffi_async, with_pycurl, with_pycurl_multi]
)


@each_curl
def test_curl_reaches_an_own_server_but_no_model(post, server, replay):
    with pytest.raises(CassetteMiss, match=r"\((pycurl|curl_cffi)\) tried to call a model at 127"), replay():
        assert post(server.url + CHAT, OWN_BODY) == b"live"
        with suppress(*CURL_ERRORS):
            post(server.url + CHAT, BODY)
    assert [seen.content for seen in server.requests] == [OWN_BODY]


@each_curl
def test_curl_reaches_another_machine_only_by_passthrough(post, server, record, replay, far_away):
    far_away("127.0.0.1")
    with pytest.raises(CassetteMiss, match=f"connect to 127.0.0.1:{server.port}"), replay():
        post(server.url, OWN_BODY)
    with replay(mute=["127.0.0.1"]), pytest.raises(CURL_ERRORS, match="llmcassette"):
        post(server.url, OWN_BODY)
    assert server._connections == []
    with replay(passthrough=["127.0.0.1"]):
        assert post(server.url + CHAT, BODY) == b"live"
    with pytest.warns(CassetteWarning, match="will not replay"), record():
        assert post(server.url, OWN_BODY) == b"live"


def test_a_refused_handle_works_again_after_the_block(server, replay):
    with closing(handle_for(server.url + CHAT, BODY)) as handle:
        with pytest.raises(CassetteMiss), replay():
            handle.perform_rb()
        assert handle.perform_rb() == b"live"
    assert len(server.requests) == 1


def test_a_body_that_curl_reads_by_itself_counts_as_a_models(server, replay):
    with closing(pycurl.Curl()) as handle, pytest.raises(CassetteMiss, match="call a model"), replay():
        handle.setopt(pycurl.URL, server.url + CHAT)
        assert handle.perform_rb() == b"live"
        handle.setopt(pycurl.POST, 1)
        handle.setopt(pycurl.READDATA, io.BytesIO(BODY))
        handle.perform_rb()
    assert [seen.method for seen in server.requests] == ["GET"]


def test_clients_from_before_the_first_block_are_refused(project, server):
    project.makepyfile(
        f"""
        import contextlib, os, grpc, pytest
        from pycurl import Curl
        from llmcassette import llm_cassette

        handle = Curl()
        handle.setopt(handle.URL, os.environ["APP_URL"] + {CHAT!r})
        handle.setopt(handle.POSTFIELDS, {BODY!r})
        sample = grpc.insecure_channel("127.0.0.1:{server.port}").unary_unary("/xai_api.Chat/GetCompletion")

        @pytest.mark.parametrize("call", [lambda: handle.perform(), lambda: sample(b"")])
        @llm_cassette
        def test_it(call):
            with contextlib.suppress(Exception):
                call()
        """
    )
    result = project.run_tests()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["*(pycurl)*call a model*", "*gRPC /xai_api.Chat/GetCompletion*"])
    assert server._connections == []
