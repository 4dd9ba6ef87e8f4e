llmcassette: 3
tests:
  tests/grpc_calls/test_stored_form.py::test_the_frozen_cassette_replays:
    calls:
      - request:
          method: POST
          url: grpc://127.0.0.1:40545/xai_api.Sample/unary_unary
          json:
            data: {"pieces": ["/w==", {"value": " some text in binary "}, "/g=="]}
            vector: [0.1, "inf"]
            flags: {"-1": true}
            at: "1970-01-02T00:00:00Z"
            packed: {"@type": "type.googleapis.com/shop.Note", "size": "LARGE"}
            "@unknown": {"fields": [{"number": 99, "bytes": {"value": "unknown"}}]}
        response:
          status: 200
          headers: {"content-type": "application/json"}
          json:
            data: {"pieces": ["/w==", {"value": " some text in binary "}, "/g=="]}
            vector: [0.1, "inf"]
            flags: {"-1": true}
            at: "1970-01-02T00:00:00Z"
            packed: {"@type": "type.googleapis.com/shop.Note", "size": "LARGE"}
            "@unknown": {"fields": [{"number": 99, "bytes": {"value": "unknown"}}]}
        meta: {"recorded": "2026-12-31T03:20:57.128Z", "elapsed": 0.037, "key": "c92da070f0fb3ff1b39ca884d7ea6aaba325c45fa80dabfa54a1ead61a6ac815", "key_version": 3}
      - request: {"method": "POST", "url": "grpc://127.0.0.1:40545/xai_api.Sample/raw", "json": {"@bytes": "CgN0ZWE="}}
        response: {"status": 200, "headers": {"content-type": "application/json"}, "json": {"@bytes": "CgN0ZWE="}}
        meta: {"recorded": "2026-12-31T03:20:57.183Z", "elapsed": 0.009, "key": "bdb1371f74e74742863cd2aa6080c7e1569f7ddc3ec3b2385670f63a56cb04c0", "key_version": 3}
      - request: {"method": "POST", "url": "grpc://127.0.0.1:40545/xai_api.Sample/unary_stream", "json": {"text": "tea"}}
        response:
          status: 200
          headers: {"content-type": "application/x-ndjson"}
          stream:
            framing: lines
            separator: "\n"
            events:
              - '{"text":"tea"}'
        meta: {"recorded": "2026-12-31T03:20:57.194Z", "elapsed": 0.018, "key": "c5c6ac92c1fb7e384fb42ac3a9bf4464ead4d7804c137f566ac6d7875dca3e95", "key_version": 3}
      - kind: websocket
        request:
          method: WS
          url: grpc://127.0.0.1:40545/xai_api.Sample/stream_stream
          json: {"client_frames": [{"text": "tea"}, {"text": "jam"}, {"@end": true}]}
        response:
          status: 101
          stream:
            framing: websocket
            events:
              - template: '{"text":"{{text}}"}'
                times: 2
                values:
                  text:
                    text: teajam
                    cuts: "3 3"
          turn: {"number": 1, "after": "1 2", "closed": {"by": "server", "code": 1000, "after": [3, 0]}}
        meta: {"recorded": "2026-12-31T03:20:57.216Z", "elapsed": 0.011, "key": "53dfd5a2544e786607561027011a2e143ca5b32a245d7648b4c300e07a307779", "key_version": 3}
      - request: {"method": "POST", "url": "grpc://127.0.0.1:40545/xai_api.Sample/unary_unary", "json": {"text": "fail"}}
        response:
          status: 404
          headers:
            content-type: application/json
            grpc-trailer-why: sold out
            grpc-trailer-detail-bin: '{"fields":[{"number":1,"bytes":{"value":"sold out"}}]}'
          json: {"error": {"grpc-status": "NOT_FOUND", "message": "No such tea."}}
        meta: {"recorded": "2026-12-31T03:20:57.260Z", "elapsed": 0.015, "key": "5c3060be6b55bd8d959ceb1c00d023047cbfc7e84c3be0e395c8cc8b0e3b015b", "key_version": 3}
end: true
