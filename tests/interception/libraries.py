"""Each HTTP library behind one interface: `async with open_(method, url) as (status, headers, chunks)`.

`timeout` is for each read alone, so it cannot run out before the request has been sent.
"""

import ssl
from contextlib import asynccontextmanager

import aiohttp
import httpx
import requests
import urllib3

NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
PATIENCE = 120  # seconds, for a wait that only a fault would run out
# Tried in turn where a time-out must come after something else, so that a slow machine only takes longer.
TIMEOUTS = (0.2, 2, 20)


async def _each(chunks):
    for chunk in chunks:
        yield chunk


@asynccontextmanager
async def with_requests(method, url, body=None, headers=None, timeout=PATIENCE, proxy=None):
    proxies = proxy and {"http": proxy, "https": proxy}
    options = {"data": body, "headers": headers, "timeout": (PATIENCE, timeout), "proxies": proxies}
    with requests.Session() as session, session.request(method, url, stream=True, **options) as response:
        yield response.status_code, response.headers, _each(response.iter_content(2**16))


@asynccontextmanager
async def with_urllib3(method, url, body=None, headers=None, timeout=PATIENCE, proxy=None):
    retries = urllib3.Retry(connect=False, read=False, other=0, redirect=3)
    headers = urllib3.make_headers(accept_encoding=True) | (headers or {})  # as the others do by themselves
    with urllib3.ProxyManager(proxy) if proxy else urllib3.PoolManager() as pools:
        limits = urllib3.Timeout(connect=PATIENCE, read=timeout)
        options = {"body": body, "headers": headers, "timeout": limits, "retries": retries}
        with pools.urlopen(method, url, preload_content=False, **options) as response:
            yield response.status, response.headers, _each(response.stream())


@asynccontextmanager
async def with_aiohttp(method, url, body=None, headers=None, timeout=PATIENCE, proxy=None):
    options = {"data": body, "headers": headers, "timeout": aiohttp.ClientTimeout(sock_read=timeout), "proxy": proxy}
    async with aiohttp.ClientSession() as session, session.request(method, url, **options) as response:
        yield response.status, response.headers, response.content.iter_any()


@asynccontextmanager
async def with_httpx(method, url, body=None, headers=None, timeout=PATIENCE, proxy=None):
    with (
        httpx.Client(verify=NO_TLS, follow_redirects=True, proxy=proxy) as client,
        client.stream(
            method, url, content=body, headers=headers, timeout=httpx.Timeout(PATIENCE, read=timeout)
        ) as response,
    ):
        yield response.status_code, response.headers, _each(response.iter_bytes())


LIBRARIES = {"requests": with_requests, "urllib3": with_urllib3, "aiohttp": with_aiohttp, "httpx": with_httpx}


async def fetch(open_, method, url, body=None, **options):
    async with open_(method, url, body, **options) as (status, _, chunks):
        return status, b"".join([chunk async for chunk in chunks])


CALL = {"model": "gpt-4o-2024-08-06", "messages": [{"role": "user", "content": "Hello"}]}
CHAT = "/v1/chat/completions"
