llmcassette: 2
tests:
  test_sample.py::test_sample:
    calls:
      - kind: websocket
        request:
          method: WS
          url: ws://127.0.0.1:35141/v1/realtime?model=gpt-realtime-2025-08-28
          json:
            client_frames:
              - {"type": "session.update", "session": {"instructions": "Count the turns."}}
              - {"type": "input_audio_buffer.append", "audio": {"$base64": "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwd"}}
              - {"type": "response.create"}
        response:
          status: 101
          stream:
            framing: websocket
            events:
              - '{"type":"session.created","session":{"model":"gpt-realtime-2025-08-28"}}'
              - '{"type":"response.created","response":{"id":"{{id}}"}}'
              - template: '{"type":"response.output_audio_transcript.delta","delta":"{{delta}}"}'
                times: 3
                values:
                  delta:
                    text: Turn number 1
                    cuts: "4 7 2"
              - template: '{"type":"response.output_audio.delta","delta":""}'
                times: 2
              - '{"type":"response.done","response":{"id":"{{id}}","status":"completed","output":[{"type":"message","role":"assistant","content":[{"type":"output_audio","transcript":"Turn number 1"}]}],"usage":{"input_tokens":5,"output_tokens":7}}}'
          turn:
            number: 1
            after: "0 2+30x7"
            binary: "1 0x7"
            cuts: "-x5 100 412 -"
            audio:
              $base64: AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4fICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj9AQUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVpbXF1eX2BhYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ent8fX5/gIGCg4SFhoeIiYqLjI2Oj5CRkpOUlZaXmJmam5ydnp+goaKjpKWmp6ipqqusra6vsLGys7S1tre4ubq7vL2+v8DBwsPExcbHyMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5ufo6err7O3u7/Dx8vP09fb3+Pn6+/z9/v8=
        meta: {"recorded": "2026-12-26T08:41:19.144Z", "elapsed": 0.005, "key": "28b1214649b4788ae6d59ad96a7ac6102f22207e7e2d568abf23dd9029226711", "key_version": 2, "noise": {"id": "resp_00000001"}}
      - extends: -1
        kind: websocket
        request:
          method: WS
          url: ws://127.0.0.1:35141/v1/realtime?model=gpt-realtime-2025-08-28
          json:
            earlier_frames: [{"type": "session.update", "session": {"instructions": "Count the turns."}}]
            client_frames:
              - type: conversation.item.create
                item:
                  type: message
                  role: user
                  content: [{"type": "input_text", "text": "Again"}]
              - {"type": "response.create"}
        response:
          status: 101
          stream:
            framing: websocket
            events:
              - '{"type":"response.done","response":{"id":"{{id}}","status":"completed","output":[{"type":"message","role":"assistant","content":[{"type":"output_audio","transcript":"Turn number 2"}]}],"usage":{"input_tokens":5,"output_tokens":7}}}'
          turn:
            number: 2
            served_model: gpt-realtime-2025-08-28
            listing: {"$blob": "d778f4f4ae9148d0220c693032d7aacb.gz"}
            audio: {"$blob": "90b3b375e4565eb5cf64f68b23809e22.gz"}
            closed: {"by": "server", "code": 4001, "after": [4, 30]}
          error: session expired
        meta: {"recorded": "2026-12-26T08:41:19.176Z", "elapsed": 0.009, "key": "2ea07f123c422108d92059ff759a26bc5d0bca5b87d5fb97d6282052fa37e798", "key_version": 2, "parent": "28b12146", "noise": {"id": "resp_00000002"}}
end: true
