"""Replay needs no cloud credentials. A fixture checks after each test that no metadata server was asked."""

import os
from datetime import UTC, datetime
from unittest.mock import patch

import boto3
import pytest
from botocore.credentials import RefreshableCredentials
from botocore.exceptions import NoCredentialsError

from compat.cloud_answers import SECRET
from compat.running import run
from compat.sdks.boto3_apps import Converse
from compat.sdks.google_apps import GeminiOnVertex
from llmcassette import CassetteError, UnpinnedModel, llm_cassette, load
from tests.support.server import Reply


@pytest.fixture
def recorded(server, path, credentials):
    with patch.dict(os.environ, credentials), llm_cassette(path, mode="record"):
        return Converse(server.url).ask("Hello")


def test_aws_metadata_is_not_asked_even_where_it_is_allowed(server, path, recorded, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")  # its address is the loopback stand-in
    with llm_cassette(path):
        assert Converse(server.url).ask("Hello") == recorded


def test_a_client_built_before_the_block_with_no_credentials(server, path, recorded):
    app = Converse(server.url)
    with llm_cassette(path):
        assert app.ask("Hello") == recorded
    with pytest.raises(NoCredentialsError):
        app.ask("Hello")


def test_expired_credentials_are_not_refreshed(server, path, recorded):
    session, app = boto3.Session(), Converse(server.url)
    expired = datetime(2020, 1, 1, tzinfo=UTC)
    session._session._credentials = RefreshableCredentials("a", "b", "c", expired, pytest.fail, "sso")
    app.client = session.client("bedrock-runtime", region_name="us-east-1", endpoint_url=server.url)
    with llm_cassette(path):
        assert app.ask("Hello") == recorded


def test_a_client_built_in_replay_uses_the_real_profile_when_live(server, path, recorded, tmp_path, monkeypatch):
    profile = tmp_path / "credentials"
    profile.write_text("[default]\naws_access_key_id = from-profile\naws_secret_access_key = secret\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(profile))
    with llm_cassette(path):
        app = Converse(server.url)
        app.ask("Hello")
    app.ask("Outside")
    with llm_cassette(tmp_path / "other.yaml", passthrough=["127.0.0.1"]):
        app.ask("Passed through")
    assert ["Credential=from-profile/" in seen.headers["authorization"] for seen in server.requests[1:]] == [True] * 2


ROLE = f"""<AssumeRoleResponse><AssumeRoleResult><Credentials>
<AccessKeyId>ASIAIOSFODNN7EXAMPLE</AccessKeyId><SecretAccessKey>key-{SECRET}</SecretAccessKey>
<SessionToken>token-{SECRET}</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleResult></AssumeRoleResponse>""".encode()


def test_a_profiles_role_is_assumed_to_record_and_not_to_replay(server, path, tmp_path, monkeypatch):
    config = tmp_path / "config"
    config.write_text(
        "[default]\nregion = us-east-1\nrole_arn = arn:aws:iam::123456789012:role/tests\nsource_profile = me\n"
        "[profile me]\naws_access_key_id = me\naws_secret_access_key = secret\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    server.script(Reply(ROLE))
    with llm_cassette(path, mode="record"):
        answer = Converse(server.url).ask("Hello")
    with llm_cassette(path, on_unused="fail"):
        assert Converse(server.url).ask("Hello") == answer
    assert [seen.headers.get("x-amz-security-token") for seen in server.requests] == [None, f"token-{SECRET}"]
    assert SECRET not in path.read_text() and "AssumeRole" not in path.read_text()


def test_what_googles_metadata_server_says_is_not_recorded(server, path, metadata):
    account = {"email": "default", "scopes": [], "access_token": SECRET, "expires_in": 3600}
    metadata.respond = lambda seen: Reply(account, headers={"metadata-flavor": "Google"})
    with llm_cassette(path, mode="record"):
        answer = GeminiOnVertex(server.url).ask("Hello")
    assert server.requests[0].headers["authorization"] == f"Bearer {SECRET}"
    metadata.requests.clear()
    with llm_cassette(path, on_unused="fail"):
        assert GeminiOnVertex(server.url).ask("Hello") == answer
    assert len(load(path).calls) == 1 and "computeMetadata" not in path.read_text()


def test_the_guards_understand_bedrock(server, path, credentials):
    with patch.dict(os.environ, credentials), pytest.raises(UnpinnedModel), llm_cassette(path, mode="record"):
        Converse(server.url).client.converse(modelId="anthropic.claude-haiku-4-5", messages=[])
    assert server.requests == []


def test_vertex_replays_where_there_are_credentials_too(server, path, credentials):
    with patch.dict(os.environ, credentials):
        with llm_cassette(path, mode="record"):
            answer = run(GeminiOnVertex, "ask", server.url)
        assert server.requests[1].headers["authorization"] == f"Bearer token-{SECRET}"
        server.stop()
        with llm_cassette(path):
            assert run(GeminiOnVertex, "ask", server.url) == answer
    assert "/token" in path.read_text() and SECRET not in path.read_text() and "eyJ" not in path.read_text()


def test_googles_placeholder_is_never_sent(server, path, credentials):
    with patch.dict(os.environ, credentials), llm_cassette(path, mode="record"):
        GeminiOnVertex(server.url).ask("Hello")
    with llm_cassette(path):
        app = GeminiOnVertex(server.url)
        app.ask("Hello")
    with pytest.raises(CassetteError, match="placeholder"), llm_cassette(path, mode="live"):
        app.ask("Hello")
    assert len(server.requests) == 2
