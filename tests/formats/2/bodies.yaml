llmcassette: 2
tests:
  test_sample.py::test_sample:
    calls:
      - request:
          method: PUT
          url: http://127.0.0.1:39457/text
          headers: {"accept-language": "nb"}
          content_type: text/csv
          text: |
            a,b
            1,2
        response: {"status": 200, "headers": {"content-type": "application/octet-stream"}, "binary": {"$base64": "/wA="}}
        meta: {"recorded": "2026-12-26T10:00:58.042Z", "elapsed": 0.003, "key": "48356ad649eeb92111b04b6ba27fb0e1329d57361e2285b0c7177b5ac398d26d", "key_version": 2}
      - request: {"method": "PUT", "url": "http://127.0.0.1:39457/binary", "binary": {"$base64": "AP8="}}
        response: {"status": 200, "headers": {"content-type": "text/plain"}, "text": "stored"}
        meta: {"recorded": "2026-12-26T10:00:58.046Z", "elapsed": 0.001, "key": "e79c814e76556a7a196969b3233205a80fe84801ef7727203577a23650b6bb24", "key_version": 2}
      - request: {"method": "POST", "url": "http://127.0.0.1:39457/escapes", "json": {"$$same": "all"}}
        response: {"status": 200, "headers": {"content-type": "application/json"}, "json": {"$$blob": "$$name"}}
        meta: {"recorded": "2026-12-26T10:00:58.053Z", "elapsed": 0.002, "key": "962f97a9cb906596c320ab197d0d9f062552017a4b2605c0ae7e76091a39717d", "key_version": 2}
      - request: {"method": "POST", "url": "http://127.0.0.1:39457/secret", "json": {"api_key": "__REDACTED_1__"}}
        response: {"status": 200, "headers": {"content-type": "application/json"}, "json": {"api_key": "__REDACTED_1__"}}
        meta: {"recorded": "2026-12-26T10:00:58.056Z", "elapsed": 0.002, "key": "00e36772a8d12a7a35d16e9058d8e1a1c3f61afd8eea98d826000786e57294a1", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/image/jpg"}
        response:
          status: 200
          headers: {"content-type": "image/jpeg"}
          binary: {"$blob": "50755aaab9b985938044c9b25a5356ec.jpg"}
        meta: {"recorded": "2026-12-26T10:00:58.058Z", "elapsed": 0.001, "key": "33dd6e5be9c422909c00066f8d9998171cf9d20610d17ba7ed5d2c959e68c3ec", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/image/gif"}
        response:
          status: 200
          headers: {"content-type": "image/gif"}
          binary: {"$blob": "95e3eb59fe4f1a83f05c09f863455253.gif"}
        meta: {"recorded": "2026-12-26T10:00:58.060Z", "elapsed": 0.001, "key": "fea965842269da001bb8e4e6cbc134dc39697b00a3ad12d89fd02b887ed5b977", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/image/webp"}
        response:
          status: 200
          headers: {"content-type": "image/webp"}
          binary: {"$blob": "5c000b0bd355bbb3887727db9de46d90.webp"}
        meta: {"recorded": "2026-12-26T10:00:58.061Z", "elapsed": 0.001, "key": "01978699cfc874cf41451c48669b7d1eb86d3f230dbfcb7d4644f1e9273e803d", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/stream/holes"}
        response:
          status: 200
          headers: {"content-type": "text/event-stream"}
          stream:
            framing: sse
            separator: "\n\n"
            events:
              - 'data: {"says":"{{request.model}}"}'
              - 'data: {"says":"{{id}}"}'
            verbatim: true
        meta: {"recorded": "2026-12-26T10:00:58.062Z", "elapsed": 0.001, "key": "32804ec9587eb550e492a6f4bc84da6aee29d6fff69eefa43abfb4768502054d", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/stream/runs"}
        response:
          status: 200
          headers: {"content-type": "text/event-stream"}
          stream:
            framing: sse
            separator: "\n\n"
            events:
              - template: 'data: {"n":{{n}}}'
                times: 9
                values: {"n": {"counts_from": 0}}
              - {"template": ": ping", "times": 3}
            order: "1x3 2 1x3 2 1x3 2"
        meta: {"recorded": "2026-12-26T10:00:58.064Z", "elapsed": 0.001, "key": "e162f225e628f45258fbda0f7d334cb73f59ea131d163578deb4080035ed1fe3", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:39457/stream/bytes"}
        response:
          status: 200
          headers: {"content-type": "text/event-stream"}
          stream:
            framing: sse
            separator: "\n\n"
            events:
              - $json: '"data: \udcff"'
              - |-
                event: end
                data: done
        meta: {"recorded": "2026-12-26T10:00:58.065Z", "elapsed": 0.001, "key": "f2b332ae62a31dbf3cff7623eebcd6fa508d11f005288d8e5142320c1e251fac", "key_version": 2}
end: true
