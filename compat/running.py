"""Runs one way of one application, sync or async alike."""

import asyncio


def run(app_class, way, url, question="What is it like in Oslo?", **options):
    if not way.endswith("_async"):
        return getattr(app_class(url, **options), way)(question)

    async def in_a_loop():
        app = app_class(url, **options)
        try:
            return await getattr(app, way)(question)
        finally:
            if hasattr(app, "close"):
                await app.close()

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # leaves alone the loop that `run_sync` keeps
        return runner.run(in_a_loop())
