"""Only what the process imports is patched, whenever it imports it."""

import pytest

from tests.support.server import Reply


def test_a_library_imported_inside_the_block_is_intercepted(project, server):
    server.respond = lambda seen: Reply(b"live")
    project.makepyfile(
        """
        import asyncio, os, sys
        from llmcassette import llm_cassette

        @llm_cassette
        def test_it():
            assert not {"requests", "urllib3", "aiohttp", "httpx", "httpx2"} & set(sys.modules)
            import aiohttp, requests

            async def get():
                async with aiohttp.ClientSession() as session:
                    return await (await session.get(os.environ["APP_URL"])).text()

            assert requests.get(os.environ["APP_URL"]).text == asyncio.run(get()) == "live"
        """
    )
    project.run_tests("--llm-mode=record").assert_outcomes(passed=1)
    project.run_tests().assert_outcomes(passed=1)
    assert len(server.requests) == 2


def test_a_broken_or_unfamiliar_library_affects_nothing(project):
    project.makepyfile(
        aiohttp="raise RuntimeError('broken')",
        urllib3="__version__ = '9.0'",
        pycurl="",
        httpx="class HTTPTransport: ...",
        test_it="""
        import app, pycurl, pytest, urllib3
        from llmcassette import llm_cassette

        @llm_cassette(mode="record")
        def test_it():
            import httpx
            with pytest.raises(RuntimeError, match="broken"):
                import aiohttp
            assert app.ask() == "Answer 1."
        """,
    )
    result = project.run_tests()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*CassetteWarning: llmcassette cannot intercept pycurl*"])


@pytest.mark.parametrize("mode", ["record", "replay"])
def test_a_library_that_cannot_be_patched_fails_its_model_calls_and_no_others(mode, project, server):
    server.respond = lambda seen: Reply(b"live")
    project.makepyfile(
        """
        import contextlib, os, httpx, pytest
        from llmcassette import llm_cassette

        del httpx.HTTPTransport
        URL, CALL = os.environ["APP_URL"], {"model": "gpt-4o-2024-08-06", "messages": []}

        @llm_cassette
        def test_model():
            with contextlib.suppress(Exception):
                httpx.post(URL + "/v1/chat/completions", json=CALL)

        @llm_cassette
        def test_own_server():
            assert httpx.post(URL + "/api/chat", json={"text": "hi"}).text == "live"

        @llm_cassette(passthrough=["127.0.0.1"])
        def test_passthrough():
            assert httpx.post(URL + "/v1/chat/completions", json=CALL).text == "live"
        """
    )
    result = project.run_tests(f"--llm-mode={mode}")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.re_match_lines([r"llmcassette cannot intercept httpx \d+\.\d+.*AttributeError: .*HTTPTransport"])
    assert [bool(seen.content) for seen in server.requests] == [True, True], "not even the refused call's head"


@pytest.mark.parametrize(("mode", "sent"), [("record", 1), ("replay", 0)])
def test_pycurl_is_watched_behind_the_proxy_of_pytest_recording(mode, sent, project, server):
    server.respond = lambda seen: Reply(b"live")
    project.makepyfile(
        """
        import os, pycurl
        from llmcassette import llm_cassette

        @llm_cassette
        def test_it():
            handle = pycurl.Curl()
            assert type(handle).__module__ == "pytest_recording.network"
            handle.setopt(pycurl.URL, os.environ["APP_URL"] + "/v1/chat/completions")
            handle.setopt(pycurl.POSTFIELDS, '{"model": "gpt-4o-2024-08-06", "messages": []}')
            handle.perform()
        """
    )
    result = project.run_tests(f"--llm-mode={mode}", "-p", "pytest_recording.plugin")
    result.assert_outcomes(passed=sent, failed=1 - sent)
    result.stdout.fnmatch_lines(["*(pycurl) * call a model*"])
    result.stdout.no_fnmatch_line("*cannot intercept*")
    assert len(server.requests) == sent
