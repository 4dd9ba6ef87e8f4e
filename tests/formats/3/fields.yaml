llmcassette: 3
tests:
  tests/test_shop.py::test_login:
    project: "../../shop"
    own_server: ["POST /ask"]
    ignore: ["metadata"]
    mask:
      - re:run-\d+
    calls:
      - request: {"method": "POST", "url": "http://localhost/login", "json": {"user": "run-17"}}
        response:
          status: 200
          headers: {"content-type": "application/json"}
          json: {"session": "__REDACTED_1__"}
          tokens:
            __REDACTED_1__: {"header": {"alg": "HS256", "typ": "JWT"}, "claims": {"sub": "account-7", "iat": 0, "exp": 3600}}
        meta: {"recorded": "2026-12-31T00:00:00.000Z", "elapsed": 0.01, "key": "ef4f3b3fa54a2dca054eb171b9c7aa90c92ac50b954a0c2b833703434b9d3d71", "key_version": 2}
  tests/test_shop.py::test_login#2:
    project: "../../shop"
    calls:
      - request: {"method": "POST", "url": "http://localhost/logout", "json": {"user": "run-17"}}
        response: {"status": 200, "headers": {"content-type": "application/json"}, "json": {"done": true}}
        meta: {"recorded": "2026-12-31T00:00:00.000Z", "elapsed": 0.01, "key": "0f01fad417b33f8a3ecf5e3ce6dfe5db95df91d6d8b2471a784482274958d786", "key_version": 2}
end: true
