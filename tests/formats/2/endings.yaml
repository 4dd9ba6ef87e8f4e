llmcassette: 2
tests:
  test_sample.py::test_sample:
    calls:
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/connect_error"}
        response: {"ending": "connect_error", "error": "a connect_error"}
        meta: {"recorded": "2026-12-26T10:00:57.940Z", "elapsed": 0.001, "key": "0ef1cf660885e35cdb2fc82232ac0fbd4e5f806c4866d034d9ca7a8a467cb067", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/connect_timeout"}
        response: {"ending": "connect_timeout", "error": "a connect_timeout"}
        meta: {"recorded": "2026-12-26T10:00:57.944Z", "elapsed": 0.001, "key": "eab1d4c0d609882b0426defad86226861e7f43b5dfb491afa021d7552af34106", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/read_timeout"}
        response: {"ending": "read_timeout", "error": "a read_timeout"}
        meta: {"recorded": "2026-12-26T10:00:57.945Z", "elapsed": 0.001, "key": "6029550f8816fdadf65a38cbc81d2bb0d79533553e2f881d6df3493e8627db1f", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/write_error"}
        response: {"ending": "write_error", "error": "a write_error"}
        meta: {"recorded": "2026-12-26T10:00:57.945Z", "elapsed": 0.001, "key": "fbf28417d1f888fb93c06e331a850e5e44faf3e7fd81e4bb0e5ddbe305f5f799", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/write_timeout"}
        response: {"ending": "write_timeout", "error": "a write_timeout"}
        meta: {"recorded": "2026-12-26T10:00:57.946Z", "elapsed": 0.001, "key": "b41c939e32cb0dfc504de5016e73792964fdbdf71941077238b54ad7a9a47376", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/pool_timeout"}
        response: {"ending": "pool_timeout", "error": "a pool_timeout"}
        meta: {"recorded": "2026-12-26T10:00:57.946Z", "elapsed": 0.001, "key": "f9dbae5b5a3f00594c31c10bfa186e501b4b446dc959186aa991e02161e2c44b", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/protocol_error"}
        response: {"ending": "protocol_error", "error": "a protocol_error"}
        meta: {"recorded": "2026-12-26T10:00:57.947Z", "elapsed": 0.001, "key": "784863b0a425e43b3a39d19ed78eb5538bc110667f36aff071a16fb02c1ce9e4", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/proxy_error"}
        response: {"ending": "proxy_error", "error": "a proxy_error"}
        meta: {"recorded": "2026-12-26T10:00:57.947Z", "elapsed": 0.001, "key": "3b202922d34fdd629cc070364d1edb81af07ab9ccf17f72e748d7ae74c72f28a", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/decoding_error"}
        response: {"ending": "decoding_error", "error": "a decoding_error"}
        meta: {"recorded": "2026-12-26T10:00:57.947Z", "elapsed": 0.001, "key": "765f3e8f75eb4696f8bb190acea4723156b89fbaf8a16df84646dd3d4ec7363d", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/abandoned"}
        response:
          status: 200
          headers: {"content-type": "text/event-stream"}
          stream:
            framing: sse
            separator: "\n\n"
            events: ["data: 1"]
          ending: abandoned
        meta: {"recorded": "2026-12-26T10:00:57.948Z", "elapsed": 0.002, "key": "2df52f867eb9caa8b2945f7e04eb4a762799a977ac68d50714990d81da0cf37a", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/cancelled"}
        response:
          status: 200
          headers: {"content-type": "text/event-stream"}
          stream:
            framing: sse
            separator: "\n\n"
            events: ["data: 1"]
          ending: cancelled
        meta: {"recorded": "2026-12-26T10:00:57.983Z", "elapsed": 0.051, "key": "55e47fa2dc182232d8c90b808a5e0ecd7627b07b70769129fa24d857242a6857", "key_version": 2}
end: true
