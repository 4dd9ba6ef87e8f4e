llmcassette: 2
tests:
  test_sample.py::test_sample:
    allowed_aliases: ["gpt-4o"]
    allowed_timestamps: ["2024-01-02"]
    varies: {"confidence": 0.1, "escalate.note": "any"}
    masks: [{"path": "messages[0].content", "mask": "uuid", "after": "Order "}]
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
  test_sample.py::test_sample (variant 2):
    allowed_aliases: ["gpt-4o"]
    allowed_timestamps: ["2024-01-02"]
    varies: {"confidence": 0.1, "escalate.note": "any"}
    masks: [{"path": "messages[0].content", "mask": "uuid", "after": "Order "}]
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:8080/v1/chat/completions
          json:
            model: gpt-4o-2024-08-06
            messages:
              - role: system
                content: "Rules of the shop:  \n\
                  \  no refunds after 30 days, unless the bicycle came damaged or was never delivered at all.\n\
                  Be kind."
              - role: assistant
                content: "Turn 1: and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on "
              - role: assistant
                content: "Turn 2: and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on and so on "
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
        meta: {"recorded": "2026-12-25T12:00:00Z", "elapsed": 0.25, "key": "2fbe4bc3306865eeb4965ad024493a2be4b4bdb22852f5b3bddd87969905e135", "key_version": 2, "noise": {"id": "chatcmpl-f038bbe1099a936da1ecf9de", "created": 1798204748}}
end: true
