"""Only what the process imports is patched, whenever it imports it."""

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
        httpx="class HTTPTransport: ...",
        test_it="""
        import app, pytest, urllib3
        from llmcassette import llm_cassette

        @llm_cassette(mode="record")
        def test_it():
            import httpx
            with pytest.raises(RuntimeError, match="broken"):
                import aiohttp
            assert app.ask() == "Answer 1."
        """,
    )
    project.run_tests().assert_outcomes(passed=1)
