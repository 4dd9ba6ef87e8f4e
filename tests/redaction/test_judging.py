"""A name and a value are judged together, wherever they stand. Every value here is made up."""

import base64
import json
import random
import string
from urllib.parse import quote

import pytest

from llmcassette.base.exchange import Form, Request, Response
from llmcassette.base.streams import Stream
from llmcassette.redaction.redactor import Redactor
from tests.support.apps import GPT, user

RANDOM = "t7Kq" + "Zm2Xw9RbN4cJ" + "y6HdP1vLs8GfE3aU"
HEX = "9c41e07b" + "d3a85f62" + "10be74c9" + "5ad2f683"
BASE64 = f"{RANDOM[:11]}/{RANDOM[11:22]}+{RANDOM[22:]}Qx0w5TnB2=="
UUID = "3f2b8c1e-7a4d-4e9b-b6c0-5d1e8f2a9c47"
GET = Request("GET", "https://api.example/items")


def chat(**fields):
    return Request("POST", "https://api.openai.com/v1/chat/completions", body={"model": GPT, "messages": [], **fields})


def as_response(body):
    return Redactor().response(Response(200, {}, body), GET).body


def as_event(body):
    return next(as_response(Stream("sse", [f"data: {json.dumps(body)}\n\n"])).payloads())


def as_streamed_text(text):
    events = [f"data: {json.dumps({'delta': text[at : at + 7]})}\n\n" for at in range(0, len(text), 7)]
    return "".join(payload["delta"] for payload in as_response(Stream("sse", events)).payloads())


def in_model_call(body):
    return Redactor().request(chat(extra=body)).body["extra"]


def in_header(body):
    return json.loads(Redactor().request(Request("GET", "/", {"x-config": json.dumps(body)})).headers["x-config"])


def in_plain_text(body):
    return json.loads(as_response(json.dumps(body)))


def in_prompt(text):
    return Redactor().request(chat(messages=user(text))).body["messages"][0]["content"]


every_place = pytest.mark.parametrize("redacted", [as_response, as_event, in_model_call, in_header, in_plain_text])
every_text = pytest.mark.parametrize(
    "redacted", [in_prompt, as_streamed_text, lambda text: as_event({"a": text})["a"]], ids=["prompt", "split", "event"]
)

# The string fields that carry a credential in the SDKs of OpenAI, Anthropic, Google, Mistral, Cohere and AWS.
SDK_FIELDS = """
    access_token api_key api_key_string api_secret apiKeySecret appSecret applicationToken assertion auth_token
    authorization authorization_token authorizationPrivateKey authorizationSignature aws_access_key_id
    aws_secret_access_key basicAuthToken bearer_token client_private_key client_secret codeVerifier encryption_key
    environment_key execution_token id_token main_key new_signing_secret participant_token password paymentCredential
    paymentToken private_key refresh_token registry_secret restrictedKey SAMLAssertion secondary_key secret secret_value
    SecretAccessKey SessionToken signing_secret subjectToken token TradeInToken tunnel_token url_verification_token
    user_access_token userToken walletAuthToken walletSecret WebIdentityToken workloadIdentityToken actorTokenContent
""".split()
OTHER_SPELLINGS = "SIGNINGSECRET Signing-Secret PassWord API_KEY_STAGING primaryMasterKey key1 GITHUB_TOKEN".split()
DATA_FIELDS = """
    nextPageToken page_token NextToken continuation_token next_cursor idempotency_key Idempotency-Key prompt_cache_key
    PartitionKey s3ObjectKey routing_key public_key publishableKey signing_public_key clientRequestToken signature
    thoughtSignature secret_name secretId api_key_id kmsKeyArn password_hash key_fingerprint credential_id token_type
    fallback_credit_token widget_context_token truncated_secret_hint sha256 id value tokens IDEMPOTENCYKEY
""".split()


@every_place
@pytest.mark.parametrize("value", [RANDOM, HEX, BASE64])
def test_the_words_of_a_name_decide_about_a_random_value(redacted, value):
    assert [name for name in SDK_FIELDS + OTHER_SPELLINGS if redacted({name: value}) != {name: "__REDACTED_1__"}] == []
    assert [name for name in DATA_FIELDS if redacted({name: value}) != {name: value}] == []


@every_place
@pytest.mark.parametrize(
    "around",
    [
        lambda secret: {"domain_secrets": [{"domain": "shop.example", "name": "SHOP", "value": secret}]},
        lambda secret: {"client_secret": {"value": secret, "expires_at": 1}},
        lambda secret: {"object": "organization.admin_api_key", "value": secret},
        lambda secret: {"headers": [{"name": "X-Api-Key", "value": secret}]},
        lambda secret: {"headers": {"Cookie": f"lang=en; sid={secret}"}},
        lambda secret: {"keys": [{"keyName": "key1", "value": secret}]},
        lambda secret: {"api_keys": [secret]},
        lambda secret: {"env": {"SHOP": secret, "REGION": "eu-west-1", "COMMIT_SHA": HEX}},
        lambda secret: {"auth": {"type": "static_bearer", "token": secret}},
        lambda secret: {"name": f"auth_tokens/{secret}"},
    ],
)
def test_a_credential_that_is_named_by_its_surroundings(around, redacted):
    expected = json.dumps(around("__REDACTED_1__")).replace("auth_tokens/", "")
    assert json.dumps(redacted(around(RANDOM))) == expected


@every_place
def test_a_short_password_is_removed_from_its_field_only(redacted):
    assert redacted({"password": "kite", "toy": "kite"}) == {"password": "__REDACTED_1__", "toy": "kite"}


@every_place
@pytest.mark.parametrize(
    "body",
    [
        {"key": "Smith2020DeepLearningForKites"},
        {"key": "10.1016/j.kite.2021.05.022_b0105"},
        {"key": "key20240101120000_B12"},
        {"key": f"uploads/{HEX}"},
        {"key": f"{HEX}.png"},
        {"key": f"user:{HEX}"},
        {"key": UUID, "clientToken": UUID, "primaryKey": "order_id"},
        {"reference": [{"key": HEX}]},
        {"Key": HEX, "ETag": "1", "Size": 3},
        {"key": HEX, "value": "red"},
        {"paging": {"token": RANDOM}},
        {"token": RANDOM, "has_more": True},
        {"resumption": {"type": "enabled", "token": RANDOM}},
        {"token": "internationalization", "logprob": -0.1},
        {"eos_token": "<|end_of_text|>", "invalid_token": "expired"},
        {"next": f"https://api.example/items?token={RANDOM}"},
        {"api_key": "${SHOP_API_KEY}", "access_token": "abc1...9xyz"},
        {"api_key_secret": "projects/12/secrets/shop/versions/3", "secret": "shop-tls-2024"},
        {"encryption_key": "arn:aws:kms:eu-west-1:111122223333:key/1", "license_key": "apache-2.0"},
        {"forgot_password": "Forgot your password?", "password": ["required"], "has_password": "true"},
    ],
    ids=str,
)
def test_ordinary_values_under_a_suggestive_name(body, redacted):
    assert redacted(body) == body


@every_text
@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("https://a.blob.core.windows.net/c/q.pdf?sv=2022-11-02&sig={}&sp=r", quote(BASE64, safe="")),
        ("https://a.example/q.pdf?sp=r&amp;sig={}", RANDOM),
        ("https://b.s3.amazonaws.com/q?X-Amz-Expires=60&X-Amz-Signature={}", HEX * 2),
        ("https://storage.googleapis.com/b/q?x-goog-signature={}", HEX * 8),
        ("https://d1.cloudfront.net/q?Expires=1&Signature={}&Key-Pair-Id=K2JCJMDEHXQW5F", f"{RANDOM}~a-{RANDOM}__"),
        ("https://firebasestorage.googleapis.com/o/q?alt=media&token={}", UUID),
        ("https://cdn.example/q?hdnts=exp=1~acl=/*~hmac={}", HEX),
        ("https://view.example/?src=https%3A%2F%2Fa.example%2Fq%3Fsig%3D{}%26sp%3Dr", RANDOM),
        ("https://kites.azurewebsites.net/api/run?code={}", RANDOM),
        ("AccountName=kites;AccountKey={};EndpointSuffix=core.windows.net", BASE64),
        ("Endpoint=sb://k.example/;SharedAccessKeyName=Root;SharedAccessKey={}", BASE64),
        ("Why does Server=db;User Id=app;Password={}; fail?", "blue!kite"),
        ("DRIVER={{SQL Server}};SERVER=db;UID=app;PWD={{{}}}", "a;b c1"),
        ("jdbc:mysql://db/shop?user=app&password={}&ssl=true", "kite7"),
        ("jdbc:oracle:thin:app/{}@db:1521/shop", "kite7"),
        ("host=db dbname=shop password={} sslmode=require", "bluekite"),
        ("redis://:{}@cache:6379/0", "kite7"),
        ("mongodb+srv://app:{}@db.example/shop", "k@te%217"),
        ("https://{}@git.example/shop.git", RANDOM),
        ("Use {} to connect.", f"ek_{HEX}"),
        ("wss://live.example/ws?x={}", f"auth_tokens/{HEX}"),
        ("export SHOP_API_KEY={}\nexport REGION=eu", RANDOM),
        ("DB_PASSWORD={}", "Bl4e!kite9"),
        ('client = Client(api_key="{}")', HEX),
        ('{{"signingSecret": "{}"}}', RANDOM),
        ("<SessionToken>{}</SessionToken>", BASE64),
        ("curl -H 'Authorization: Bearer {}'", RANDOM),
    ],
    ids=lambda part: part[:30],
)
def test_a_credential_in_text(text, secret, redacted):
    result = redacted(text.format(secret))
    assert result == text.format("__REDACTED_1__")
    assert redacted(result) == result


@every_text
@pytest.mark.parametrize(
    "text",
    [
        "postgres://user:password@localhost/shop and postgres://postgres:postgres@db",
        "postgres://app:${DB_PASSWORD}@db and http://localhost:8080?from=me@example.com",
        "[http://shop.example](mailto:me@shop.example)",
        "Server=db;User Id=app;Password=<your password>;",
        'f"Server={server};Password={password};"',
        "connect(host=host, password=word, port=5432)",
        "password=os.environ['DB_PASSWORD2']",
        "api_key = settings.openai_api_key_for_production2",
        "API_KEY=your_api_key_goes_here",
        f"https://api.example/items?pageToken={RANDOM}&cache_key={HEX}",
        f'commit {HEX}, "signature": "{RANDOM}", public_key={BASE64}',
        "A week_20240101202401012024 of auth_tokens/create_and_list_them",
    ],
)
def test_text_that_only_speaks_of_credentials(text, redacted):
    assert redacted(text) == text


def test_two_signed_links_in_one_stream_stay_links():
    events = [f'data: {{"url": "https://a.example/q?sig={secret}"}}\n\n' for secret in (RANDOM, HEX)]
    links = [payload["url"] for payload in as_response(Stream("sse", events)).payloads()]
    assert links == [f"https://a.example/q?sig=__REDACTED_{number}__" for number in (1, 2)]


def test_forms_and_urls_follow_the_same_rule():
    fields = {"signing_secret": RANDOM, "page_token": HEX}
    request = Redactor().request(Request("POST", f"/a?tunnelToken={BASE64[:11]}{HEX}&cursor={HEX}", body=Form(fields)))
    assert request.url == f"/a?tunnelToken=__REDACTED_1__&cursor={HEX}"
    assert request.body == {"signing_secret": "__REDACTED_2__", "page_token": HEX}


def test_generated_keys_are_seldom_missed_under_a_name_that_says_little():
    chance = random.Random(1)
    keys = [
        key
        for _ in range(500)
        for key in (
            chance.randbytes(16).hex(),
            base64.b64encode(chance.randbytes(32)).decode(),
            base64.urlsafe_b64encode(chance.randbytes(32)).decode(),
            "".join(chance.choices(string.ascii_letters + string.digits, k=32)),
            "".join(chance.choices(string.ascii_lowercase + string.digits, k=32)),
            "".join(chance.choices(string.ascii_uppercase + string.digits, k=32)),
        )
    ]
    missed = [key for key in keys if as_response({"primaryKey": key}) == {"primaryKey": key}]
    assert len(missed) <= len(keys) / 500, missed
