llmcassette: 2
tests:
  test_sample.py::test_sample:
    calls:
      - kind: websocket
        request:
          method: WS
          url: ws://127.0.0.1:38445/v1/realtime?model=gpt-realtime-2025-08-28
          json:
            client_frames:
              - type: conversation.item.create
                item:
                  type: message
                  role: user
                  content: [{"type": "input_text", "text": "Goodbye"}]
              - {"type": "response.create"}
        response:
          status: 101
          stream:
            framing: websocket
            events:
              - '{"type":"session.created","event_id":"{{event_id_2}}","session":{"type":"realtime","id":"{{id}}","model":"gpt-realtime-2025-08-28"}}'
              - '{"type":"conversation.item.added","event_id":"{{event_id_3}}","item":{"type":"message","role":"user","content":[{"type":"input_text","text":"Goodbye"}],"id":"{{id_2}}"}}'
              - '{"type":"response.created","event_id":"{{event_id_4}}","response":{"id":"{{id_3}}","conversation_id":"conv_bf8d4f535292437e9e293","status":"in_progress","output":[]}}'
              - template: '{"type":"response.output_audio_transcript.delta","event_id":"{{event_id}}","response_id":"{{id_3}}","item_id":"{{item_id}}","output_index":0,"content_index":0,"delta":"{{delta}}"}'
                times: 3
                values:
                  event_id: {"each": "event_e702ac873fd745fd9ab4e|event_bfab07d4f55247ebacc82|event_148b74836e8c4516ac891"}
                  delta:
                    text: "You said: Goodbye"
                    cuts: "3 6 8"
              - '{"type":"response.output_item.done","event_id":"{{event_id_5}}","response_id":"{{id_3}}","item_id":"{{item_id}}","output_index":0,"content_index":0,"item":{"id":"{{item_id}}","type":"message","role":"assistant","content":[{"type":"output_audio","transcript":"You said: Goodbye"}],"status":"completed"}}'
              - '{"type":"response.done","event_id":"{{event_id_6}}","response":{"id":"{{id_3}}","conversation_id":"conv_bf8d4f535292437e9e293","status":"completed","output":[{"id":"{{item_id}}","type":"message","role":"assistant","content":[{"type":"output_audio","transcript":"You said: Goodbye"}]}],"usage":{"input_tokens":110,"output_tokens":220,"input_token_details":{"text_tokens":10,"audio_tokens":100,"cached_tokens":0},"output_token_details":{"text_tokens":20,"audio_tokens":200}}}}'
          turn: {"number": 1, "after": "0 1 2x6", "closed": {"by": "client"}}
        meta: {"recorded": "2026-12-26T10:00:58.146Z", "elapsed": 0.002, "pause": 0.3, "key": "461354765f41d88fb3287686935b4860704bf96be0910169001071704b4d493e", "key_version": 2, "noise": {"event_id_2": "event_99b9f1aa80b94e6599ca6", "id": "sess_5a2c30df658d437b8207b", "event_id_3": "event_984fa719e0314911b67d4", "id_2": "item_58190a7b52c04f7e9dbae", "event_id_4": "event_ced551c3fbe249479a72b", "id_3": "resp_3a2abd8087da4235b47e9", "item_id": "item_f238629a38f24ef486357", "event_id_5": "event_ad5b40d1a79d42acb3ad9", "event_id_6": "event_7b7e23f187fe4ba193e88"}}
      - kind: websocket
        request:
          method: WS
          url: ws://127.0.0.1:38445/v1/realtime?model=gpt-realtime-2025-08-28
          json:
            client_frames:
              - type: conversation.item.create
                item:
                  type: message
                  role: user
                  content: [{"type": "input_text", "text": "Hold on"}]
              - {"type": "response.create"}
        response:
          status: 101
          stream:
            framing: websocket
            events:
              - '{"type":"session.created","event_id":"{{event_id_2}}","session":{"type":"realtime","id":"{{id}}","model":"gpt-realtime-2025-08-28"}}'
              - '{"type":"conversation.item.added","event_id":"{{event_id_3}}","item":{"type":"message","role":"user","content":[{"type":"input_text","text":"Hold on"}],"id":"{{id_2}}"}}'
              - '{"type":"response.created","event_id":"{{event_id_4}}","response":{"id":"{{id_3}}","conversation_id":"conv_acb9b6d1058f4509b471e","status":"in_progress","output":[]}}'
              - template: '{"type":"response.output_audio_transcript.delta","event_id":"{{event_id}}","response_id":"{{id_3}}","item_id":"{{item_id}}","output_index":0,"content_index":0,"delta":"{{delta}}"}'
                times: 4
                values:
                  event_id:
                    each: event_987f893eb2a64956b2be4|event_cedaf7de5f1046749b56e|event_2ac59c74b4d84196bc02b|event_e1e1f8ac10f144fd9d322
                  delta:
                    text: "You said: Hold on"
                    cuts: "3 6 5 3"
              - '{"type":"response.output_item.done","event_id":"{{event_id_5}}","response_id":"{{id_3}}","item_id":"{{item_id}}","output_index":0,"content_index":0,"item":{"id":"{{item_id}}","type":"message","role":"assistant","content":[{"type":"output_audio","transcript":"You said: Hold on"}],"status":"completed"}}'
              - '{"type":"response.done","event_id":"{{event_id_6}}","response":{"id":"{{id_3}}","conversation_id":"conv_acb9b6d1058f4509b471e","status":"completed","output":[{"id":"{{item_id}}","type":"message","role":"assistant","content":[{"type":"output_audio","transcript":"You said: Hold on"}]}],"usage":{"input_tokens":110,"output_tokens":220,"input_token_details":{"text_tokens":10,"audio_tokens":100,"cached_tokens":0},"output_token_details":{"text_tokens":20,"audio_tokens":200}}}}'
          turn: {"number": 1, "after": "0 1 2x7", "closed": {"by": "network", "after": [2, 0]}}
        meta: {"recorded": "2026-12-26T10:00:58.458Z", "elapsed": 0.002, "pause": 0.3, "key": "a081ab5638f59d671553ce7dd498373509565d44307b83c0543711c52640e139", "key_version": 2, "noise": {"event_id_2": "event_5efa96ddbb104cf5a9432", "id": "sess_1292e12bb7884b738f374", "event_id_3": "event_f0807e7d46ef4e24be549", "id_2": "item_5b1aa536cbdd4cc595fbc", "event_id_4": "event_8024bf6dad9b4aeaaae97", "id_3": "resp_7f1badbe90114fdb81961", "item_id": "item_2c5f073ce529427b9487a", "event_id_5": "event_38b68c6ef798454e8ce88", "event_id_6": "event_7233d3d461a04b83b1da2"}}
end: true
