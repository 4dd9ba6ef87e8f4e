llmcassette: 2
tests:
  test_sample.py::test_sample:
    masks:
      - {"path": "body.messages[0].content", "mask": "timestamp", "after": " came at "}
      - {"path": "body.messages[0].content", "mask": "uuid", "after": "Order "}
      - {"path": "body.messages[0].content", "mask": "tmp_path", "after": "timestamp>, see "}
      - path: body.messages[0].content
        mask: re:\d+
        after: ".txt, run "
      - {"path": "body.seed", "mask": "value", "after": ""}
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:39457/v1/chat/completions
          json:
            model: gpt-4o-2024-08-06
            messages:
              - role: user
                content: Order 221f5145-e187-4440-9154-c6c86a7494a0 came at 2026-12-26T10:01:03.324190, see /tmp/tmpbrjsnu8b/a.txt, run 20030.
            seed: 418165
        response:
          status: 200
          headers: {"content-type": "application/json"}
          json:
            id: $id
            object: chat.completion
            created: $created
            model: gpt-4o-2024-08-06
            choices:
              - index: 0
                message:
                  role: assistant
                  content: Noted.
                finish_reason: stop
            usage: {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
            system_fingerprint: fp_1
        meta: {"recorded": "2026-12-26T10:01:00Z", "key": "44dabfd630bd65da48c553319f0ea80f4d5c386813331751d13186d42f14db5a", "key_version": 2, "noise": {"id": "chatcmpl-5e5a25f38f439c4858bcf9b4", "created": 1798279260}}
end: true
