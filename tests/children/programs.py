"""Small children, which ask one question at the URL that they are given, and what the tests need around them."""

import json
import os
import select
import shutil
import socket
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import trustme

from llmcassette.interception import dispatch
from tests.support.apps import GPT, user
from tests.support.on_windows import installed
from tests.support.server import Server

CHAT = "/v1/chat/completions"

PYTHON = """
import json, sys, urllib.request
request = urllib.request.Request(sys.argv[1], sys.argv[2].encode(), {"content-type": "application/json"})
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""
# With -IS it runs no preload, so like curl it has only the variables to go by.
LIKE_CURL = """
import sys, urllib.request
request = urllib.request.Request(sys.argv[1], sys.argv[2].encode(), {"content-type": "application/json"})
try:
    response = urllib.request.urlopen(request, timeout=20)
except urllib.error.HTTPError as error:
    response = error.fp
while piece := response.read1():
    sys.stdout.buffer.write(piece)
    sys.stdout.flush()
"""
NODE_FETCH = """
fetch(process.argv[1], { method: "POST", body: process.argv[2], headers: { "content-type": "application/json" } })
  .then((response) => response.json()).then((body) => console.log(body.choices[0].message.content))
  .then(() => process.exit());  // or Node first finishes optimizing the parser of fetch
"""
NODE_HTTP = """
const [, url, body] = process.argv;
const options = { method: "POST", headers: { "content-type": "application/json" } };
require(url.split(":")[0]).request(url, options, (response) =>
  require("stream/consumers").json(response).then((body) => console.log(body.choices[0].message.content))).end(body);
"""


def secure_server(roots_file):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
    authority.cert_pem.write_to_path(roots_file)
    return Server(context)


def question(text="Hello", **extra):
    return json.dumps({"model": GPT, "messages": user(text), **extra})


def python(url, text="Hello"):
    return [sys.executable, "-c", PYTHON, url + CHAT, question(text)]


def node(url, text="Hello", script=NODE_FETCH):
    return [installed("node"), "-e", script, url + CHAT, question(text)]


def curl(url, text="Hello", *flags, **extra):
    if os.name == "nt" and not flags and not shutil.which("curl"):
        return [sys.executable, "-IS", "-c", LIKE_CURL, url + CHAT, question(text, **extra)]
    return [installed("curl"), "-sSN", "-m", "20", *flags, "--json", question(text, **extra), url + CHAT]


def output(command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=60, **options).stdout.strip()


def address_in(env):
    url = urlsplit(env["HTTPS_PROXY"])
    return url.hostname, url.port


def connect(env):
    """A child at its plainest: a socket to the server."""
    return socket.create_connection(address_in(env), timeout=20)


def post(target, body, *headers):
    lines = [f"POST {target} HTTP/1.1", f"Host: {urlsplit(target).netloc or 'localhost'}", *headers]
    return "\r\n".join([*lines, "Content-Type: application/json", f"Content-Length: {len(body)}", "", body]).encode()


def read_until(sock, marker=None):
    """Up to the marker, or to the end."""
    data = b""
    while (marker is None or marker not in data) and (more := sock.recv(65536)):
        data += more
    return data


def pass_both_ways(one, other):
    dispatch.is_sending.set(True)  # this thread stands for a proxy on another machine
    across = {one: other, other: one}
    while (ready := select.select(list(across), [], [], 20)[0]) and (data := ready[0].recv(65536)):
        across[ready[0]].sendall(data)
