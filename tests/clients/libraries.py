"""Each HTTP library behind one interface: `async with open_(method, url) as (status, headers, chunks)`."""

import ssl
from contextlib import asynccontextmanager

import aiohttp
import httpx
import requests
import urllib3

NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


async def _each(chunks):
    for chunk in chunks:
        yield chunk


@asynccontextmanager
async def with_requests(method, url, body=None, headers=None, timeout=5, proxy=None):
    proxies = proxy and {"http": proxy, "https": proxy}
    options = {"data": body, "headers": headers, "timeout": timeout, "proxies": proxies}
    with requests.Session() as session, session.request(method, url, stream=True, **options) as response:
        yield response.status_code, response.headers, _each(response.iter_content(2**16))


@asynccontextmanager
async def with_urllib3(method, url, body=None, headers=None, timeout=5, proxy=None):
    retries = urllib3.Retry(connect=False, read=False, other=0, redirect=3)
    with urllib3.ProxyManager(proxy) if proxy else urllib3.PoolManager() as pools:
        options = {"body": body, "headers": headers, "timeout": timeout, "retries": retries}
        with pools.urlopen(method, url, preload_content=False, **options) as response:
            yield response.status, response.headers, _each(response.stream())


@asynccontextmanager
async def with_aiohttp(method, url, body=None, headers=None, timeout=5, proxy=None):
    options = {"data": body, "headers": headers, "timeout": aiohttp.ClientTimeout(sock_read=timeout), "proxy": proxy}
    async with aiohttp.ClientSession() as session, session.request(method, url, **options) as response:
        yield response.status, response.headers, response.content.iter_any()


@asynccontextmanager
async def with_httpx(method, url, body=None, headers=None, timeout=5, proxy=None):
    with (
        httpx.Client(verify=NO_TLS, follow_redirects=True, proxy=proxy) as client,
        client.stream(method, url, content=body, headers=headers, timeout=timeout) as response,
    ):
        yield response.status_code, response.headers, _each(response.iter_bytes())


LIBRARIES = {"requests": with_requests, "urllib3": with_urllib3, "aiohttp": with_aiohttp, "httpx": with_httpx}


async def fetch(open_, method, url, body=None, **options):
    async with open_(method, url, body, **options) as (status, _, chunks):
        return status, b"".join([chunk async for chunk in chunks])
