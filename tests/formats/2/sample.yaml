llmcassette: 2
tests:
  test_sample.py::test_sample:
    concurrent: true
    allowed_aliases: ["gpt-4o"]
    allowed_timestamps: ["2024-01-02"]
    varies: {"confidence": 0.1, "escalate.note": "any"}
    masks: [{"path": "messages[0].content", "mask": "uuid", "after": "Order "}]
    rates: {"refund": {"passed": 1, "n": 2, "first": 1, "last": 2}}
    remembered:
      day: {"$date": "2024-01-02"}
      at: {"$datetime": "2024-01-02T03:04:05.000006+01:00[Europe/Paris]"}
      id: {"$uuid": "00000000-0000-0000-0000-000000000005"}
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:8080/v1/chat/completions
          json:
            model: gpt-4o-2024-08-06
            messages:
              - role: system
                content: "Rules of the shop:  \n\
                  \  no refunds after 30 days, unless the bicycle came damaged or was never delivered at all.\n"
              - role: user
                content: |-
                  Where is order A-1?
                  It is late.
            tools:
              - type: function
                function:
                  name: look
                  description: Look up an order by its number, and say where the parcel is now.
                  parameters: {"$ref": "#/a"}
        response:
          status: 200
          headers:
            content-type: application/json
            set-cookie: |-
              a=placeholder; Path=/
              b=placeholder; HttpOnly
          echoes: {"x-correlation-id": "x-correlation-id"}
          compressed: gzip
          json:
            id: $id
            object: chat.completion
            created: $created
            model: gpt-4o-2024-08-06
            choices:
              - index: 0
                message:
                  role: assistant
                  content: null
                  tool_calls:
                    - id: $id_2
                      type: function
                      function:
                        name: look
                        arguments: '{"id": "A-1"}'
                finish_reason: tool_calls
            usage: {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
            system_fingerprint: fp_1
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "f2cd69ef09cb6178b375710bb7a0353409596a86bb8f8175285134105c9f2015", "key_version": 2, "noise": {"id": "chatcmpl-d4701c524e26c9a7c0a4b121", "created": 1798204748, "id_2": "call_055c5ede1778b7ef9d1a2e8b"}}
      - extends: -1
        stale: true
        request:
          method: POST
          url: http://127.0.0.1:8080/v1/chat/completions
          json:
            model: gpt-4o-2024-08-06
            messages:
              - {"$same": "items"}
              - role: assistant
                content: "Turn 0: and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on "
              - role: assistant
                content: "Turn 1: and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on "
              - role: assistant
                content: "Turn 2: and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on "
            tools: {"$same": "all"}
        answered:
          method: POST
          url: http://127.0.0.1:8080/v1/chat/completions
          json: {"model": "gpt-4o-2024-08-06", "messages": {"$same": "all"}, "tools": {"$same": "all"}, "seed": 7}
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
                  content: Fine.
                finish_reason: stop
            usage: {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
            system_fingerprint: fp_1
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "545d7c29d4de6cd51607a70c5a04f9f6540a4c75c8eeb0e48b81dacb7fc989f3", "key_version": 2, "parent": "f2cd69ef", "noise": {"id": "chatcmpl-9403688a9b5a113235983801", "created": 1798204748}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8080/v1/chat/completions
          json:
            model: gpt-4o-2024-08-06
            messages:
              - role: system
                content: {"$append": "Be kind."}
              - {"$same": "4-5"}
            stream: true
        response:
          status: 200
          headers: {"content-type": "text/event-stream"}
          stream:
            framing: sse
            separator: "\n\n"
            events:
              - 'data: {"id":"{{id}}","object":"chat.completion.chunk","created":{{created}},"model":"gpt-4o-2024-08-06","choices":[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}],"obfuscation":"82780a"}'
              - template: 'data: {"id":"{{id}}","object":"chat.completion.chunk","created":{{created}},"model":"gpt-4o-2024-08-06","choices":[{"index":0,"delta":{"content":"{{content}}"},"finish_reason":null}],"obfuscation":"{{obfuscation}}"}'
                times: 6
                values:
                  content:
                    text: |-
                      Déjà vu: "no" 🚲
                      and <more>
                    cuts: "4 4 5 2 4 7"
                    escaped: àé🚲
                  obfuscation: {"each": "77cbe2|b10073|18279a|8bdf32|963e12|937a4d"}
              - 'data: {"id":"{{id}}","object":"chat.completion.chunk","created":{{created}},"model":"gpt-4o-2024-08-06","choices":[{"index":0,"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":10,"completion_tokens":5,"total_tokens":15}}'
              - "data: [DONE]"
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "2fbe4bc3306865eeb4965ad024493a2be4b4bdb22852f5b3bddd87969905e135", "key_version": 2, "parent": "545d7c29", "noise": {"id": "chatcmpl-f038bbe1099a936da1ecf9de", "created": 1798204748}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8080/v1/responses
          json:
            model: gpt-4o-2024-08-06
            instructions: "Rules of the shop:  \n\
              \  no refunds after 30 days, unless the bicycle came damaged or was never delivered at all.\n"
            input: Hi
        response:
          status: 200
          headers: {"content-type": "application/json"}
          json:
            id: $id
            object: response
            created_at: $created_at
            status: completed
            model: gpt-4o-2024-08-06
            instructions: {"$same": "request.instructions"}
            tools: []
            output:
              - type: message
                id: $id_2
                role: assistant
                status: completed
                content: [{"type": "output_text", "text": "Fine.", "annotations": []}]
            usage: {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "6541a33b1ff1d30b5d4c4a5811c8d6bfd8a44887bb1ed658ce68cb1405c9be8e", "key_version": 2, "parent": "2fbe4bc3", "noise": {"id": "resp_7ac117217293f3abe6b2eccd", "created_at": 1798204748, "id_2": "msg_d97e003b87a6c98e3b9b41d3"}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8080/v1/responses
          json: {"model": "gpt-4o-2024-08-06", "instructions": {"$same": "all"}, "input": "Hi", "stream": true}
        response:
          status: 200
          headers: {"content-type": "text/event-stream"}
          stream:
            framing: sse
            separator: "\n\n"
            events:
              - |-
                event: response.created
                data: {"type":"response.created","response":{"id":"{{id}}","object":"response","created_at":{{created_at}},"status":"in_progress","model":"gpt-4o-2024-08-06","instructions":{{request.instructions}},"tools":[],"output":[],"usage":null},"sequence_number":0}
              - template: |-
                  event: response.output_text.delta
                  data: {"type":"response.output_text.delta","item_id":"{{item_id}}","output_index":0,"content_index":0,"delta":"{{delta}}","sequence_number":{{sequence_number}}}
                times: 3
                values:
                  delta:
                    text: One two three
                    cuts: "3 4 6"
                  sequence_number: {"counts_from": 1}
              - |-
                event: response.completed
                data: {"type":"response.completed","response":{"id":"{{id}}","object":"response","created_at":{{created_at}},"status":"completed","model":"gpt-4o-2024-08-06","instructions":{{request.instructions}},"tools":[],"output":[{"type":"message","id":"{{item_id}}","role":"assistant","status":"completed","content":[{"type":"output_text","text":"One two three","annotations":[]}]}],"usage":{"input_tokens":10,"output_tokens":5,"total_tokens":15}},"sequence_number":4}
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "e1a9384cefd9c87559ae78524f79f514d18d76ffa9cb2be3b2ec90aca663cb20", "key_version": 2, "parent": "6541a33b", "noise": {"id": "resp_ae7eacfb81ae4a91b828eeba", "created_at": 1798204748, "item_id": "msg_f60ed16436a93b76c303a9e5"}}
      - request:
          method: POST
          url: http://127.0.0.1:8080/v1/messages
          json:
            model: claude-sonnet-4-6
            messages:
              - role: user
                content: |-
                  Where is order A-1?
                  It is late.
            max_tokens: 5
            stream: true
        response:
          status: 200
          headers: {"content-type": "text/event-stream"}
          stream:
            framing: sse
            separator: "\n\n"
            events:
              - |-
                event: message_start
                data: {"type":"message_start","message":{"id":"{{id}}","type":"message","role":"assistant","model":"claude-sonnet-4-6","content":[],"stop_reason":null,"stop_sequence":null,"usage":{"input_tokens":10,"output_tokens":5}}}
              - |-
                event: content_block_start
                data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}
              - |-
                event: ping
                data: {"type":"ping"}
              - template: |-
                  event: content_block_delta
                  data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"{{text}}"}}
                times: 2
                values:
                  text:
                    text: One two
                    cuts: "3 4"
              - |-
                event: content_block_stop
                data: {"type":"content_block_stop","index":0}
              - |-
                event: message_delta
                data: {"type":"message_delta","delta":{"stop_reason":"end_turn","stop_sequence":null},"usage":{"output_tokens":5}}
              - |-
                event: message_stop
                data: {"type":"message_stop"}
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "cd66228b1e01e414f9054c57b90a3918c2bd67e8349c678b6af98f80b1dac3c9", "key_version": 2, "noise": {"id": "msg_21c5bbf6f31bb90d903d62a5"}}
      - request:
          method: POST
          url: http://127.0.0.1:8080/api/chat
          json:
            model: llama3:70b
            messages:
              - role: user
                content: |-
                  Where is order A-1?
                  It is late.
        response:
          status: 200
          headers: {"content-type": "application/x-ndjson"}
          stream:
            framing: lines
            separator: "\n"
            events:
              - template: '{"model": "llama3:70b", "created_at": "{{created_at}}", "message": {"role": "assistant", "content": "{{content}}"}, "done": false}'
                times: 3
                values:
                  content:
                    text: One two three
                    cuts: "3 4 6"
              - '{"model": "llama3:70b", "created_at": "{{created_at}}", "message": {"role": "assistant", "content": ""}, "done": true, "done_reason": "stop", "prompt_eval_count": 10, "eval_count": 5, "total_duration": {{total_duration}}}'
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "1d055aeacb3645a6a519e725e001397d63cdee70483efbdf2e1091f010793b2d", "key_version": 2, "noise": {"created_at": "2026-12-25T13:19:08Z", "total_duration": 5195754705845}}
      - request:
          method: POST
          url: http://127.0.0.1:8080/v1/embeddings
          json: {"model": "text-embedding-3-small", "input": "x"}
        response:
          status: 200
          headers: {"content-type": "application/json"}
          json:
            object: list
            data:
              - object: embedding
                index: 0
                embedding:
                  $json: "[0.0,0.015625,0.03125,0.046875,0.0625,0.078125,0.09375,0.109375,0.125,0.140625,0.15625,0.171875,0.1875,0.203125,0.21875,0.234375,0.25,0.265625,0.28125,0.296875,0.3125,0.328125,0.34375,0.359375,0.375,0.390625,0.40625,0.421875,0.4375,0.453125,0.46875,0.484375,0.5,0.515625,0.53125,0.546875,0.5625,0.578125,0.59375,0.609375,0.625,0.640625,0.65625,0.671875,0.6875,0.703125,0.71875,0.734375,0.75,0.765625,0.78125,0.796875,0.8125,0.828125,0.84375,0.859375,0.875,0.890625,0.90625,0.921875,0.9375,0.953125,0.96875,0.984375]"
            model: text-embedding-3-small
            usage: {"prompt_tokens": 3, "total_tokens": 3}
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "5f24b4a86246484ed9c28ce94f35f70e4b94d029cff752f0a73f64d99b006629", "key_version": 2}
      - request:
          method: POST
          url: http://127.0.0.1:8080/v1/chat/completions
          json:
            model: gpt-4o-2024-08-06
            messages:
              - role: user
                content:
                  - type: image_url
                    image_url: {"url": {"$blob": "data:image/png;base64,base64(a78a6c15c51cf2d6aef1a4044091c712.png)"}}
                  - {"data": {"$blob": "base64url(a78a6c15c51cf2d6aef1a4044091c712.png)"}}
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
                  content: Fine.
                finish_reason: stop
            usage: {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
            system_fingerprint: fp_1
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "5eae99de5df8d2a84175b0c41e19b7d0b78142d65e890c6bbb61d6f5197056dd", "key_version": 2, "noise": {"id": "chatcmpl-7e0bb72582aa76a6cdef9a80", "created": 1798204748}}
      - request:
          method: POST
          url: http://127.0.0.1:8080/awkward
          json:
            $json:
              pairs:
                - ["$$same", "$$id"]
                - - kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk
                  - - "no"
                    - "1e3"
                    - "2024-01-01"
                    - "a \r\u0000"
                    - $json: '"\ud800"'
                    - 1000000000000000000000000000000
                    - 1.0e-07
        response:
          status: 200
          headers: {"content-type": "text/plain"}
          text: |
            plain text
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "b0fb29b72a6437c91c92771f2843cf671baafd02a60a502c689232409a13a613", "key_version": 2}
      - request:
          method: POST
          url: http://127.0.0.1:8080/upload
          content_type: multipart/form-data
          form: {"file": {"filename": "a.bin", "content_type": "text/plain", "content": {"$base64": "/wA="}}}
        response:
          status: 200
          headers: {"content-type": "application/pdf"}
          binary: {"$blob": "b7f8d058822d324f196110ea992f7c82.gz"}
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "f27aa507fff13599782197457411a640125b175ff3965d9cfc761693ee2399c3", "key_version": 2}
      - request:
          method: POST
          url: http://127.0.0.1:8080/model/m/invoke-with-response-stream
          json: {"inputText": "Hi"}
        response:
          status: 200
          headers: {"content-type": "application/vnd.amazon.eventstream"}
          stream:
            framing: aws
            events:
              - template: |-
                  :event-type=chunk

                  {"bytes":base64({"outputText":"{{outputText}}"})}
                times: 2
                values:
                  outputText:
                    text: One two
                    cuts: "3 4"
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "c11d4190f2118dbea6902401df11f0f523f459835f43ede7fc51b48a50667bc9", "key_version": 2}
      - request: {"method": "GET", "url": "http://127.0.0.1:8080/events"}
        response:
          status: 200
          headers: {"content-type": "text/event-stream"}
          stream:
            framing: sse
            separator: "\r\n\r\n"
            events:
              - template: "id: {{line}}\r\n\
                  data: {\"n\":{{n}},\"t\":\"{{t}}\"}"
                times: 5
                values:
                  line: {"counts_from": 0}
                  "n": {"each": "7*4|8"}
                  t:
                    text: a\/bcde
                    cuts: "3 1 1 1 1"
                    verbatim: true
              - {"template": ": ping", "times": 5}
            order: "1 2 1 2 1 2 1 2 1 2"
            tail:
              $json: '"data: \udcf0"'
          ending: read_error
          error: cut
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "3a4163cac4073ff2546b62fba5eaa4c505b5322448548de84acbed5c5dd0fc31"}
end: true
