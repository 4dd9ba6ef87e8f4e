llmcassette: 3
tests:
  test_sample.py::test_sample:
    calls:
      - kind: websocket
        request:
          method: WS
          url: ws://127.0.0.1:37075/v1/responses
          json:
            client_frames: [{"type": "response.create", "model": "gpt-4o-2024-08-06", "input": "slow", "stream_id": "slow"}]
        response:
          status: 101
          echoes: {"server": "user-agent"}
          stream:
            framing: websocket
            events:
              - '{"type": "response.created", "response": {"id": "{{id}}", "model": "gpt-4o-2024-08-06", "status": "in_progress"}, "stream_id": "slow"}'
              - template: '{"type": "response.output_text.delta", "delta": "{{delta}}", "stream_id": "slow"}'
                times: 2
                values:
                  delta:
                    text: About slow
                    cuts: "6 4"
              - '{"type": "response.completed", "response": {"id": "{{id}}", "model": "gpt-4o-2024-08-06", "status": "completed", "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "About slow"}]}]}, "stream_id": "slow"}'
          turn: {"number": 1, "after": "2x4", "overtaken": "0 4x3"}
        meta: {"recorded": "2026-12-31T01:27:04.298Z", "elapsed": 0.01, "key": "9ed67a2d4597c06b37926adda95ad88eb165e085f4c18239b94c8f8a3b169b92", "key_version": 2, "noise": {"id": "resp_slow"}}
      - kind: websocket
        request:
          method: WS
          url: ws://127.0.0.1:37075/v1/responses
          json:
            client_frames: [{"type": "response.create", "model": "gpt-4o-2024-08-06", "input": "quick", "stream_id": "quick"}]
        response:
          status: 101
          stream:
            framing: websocket
            events:
              - '{"type": "response.created", "response": {"id": "{{id}}", "model": "gpt-4o-2024-08-06", "status": "in_progress"}, "stream_id": "quick"}'
              - template: '{"type": "response.output_text.delta", "delta": "{{delta}}", "stream_id": "quick"}'
                times: 2
                values:
                  delta:
                    text: About quick
                    cuts: "6 5"
              - '{"type": "response.completed", "response": {"id": "{{id}}", "model": "gpt-4o-2024-08-06", "status": "completed", "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "About quick"}]}]}, "stream_id": "quick"}'
          turn:
            number: 2
            served_model: gpt-4o-2024-08-06
            after: "2x4"
            closed: {"by": "server", "code": 4000, "after": [2, 0], "pings": 1}
        meta: {"recorded": "2026-12-31T01:27:04.338Z", "elapsed": 0.001, "key": "5af4092f1644ad75d3161c5692b0417968c864bfc25d4854d1067ee721c283be", "key_version": 2, "noise": {"id": "resp_quick"}}
end: true
