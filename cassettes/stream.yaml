llmcassette: 2
tests:
  examples/test_assistant.py::test_a_streamed_answer:
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: true
            messages:
              - role: system
                content: |-
                  You are the support assistant of a bicycle shop.
                  Answer in one short, friendly sentence.
              - role: user
                content: Why should I wear a helmet?
            max_tokens: 80
            temperature: 0
        response:
          status: 200
          headers: {"content-type": "text/event-stream"}
          stream:
            framing: sse
            separator: "\n\n"
            events:
              - 'data: {"choices":[{"finish_reason":null,"index":0,"delta":{"role":"assistant","content":null}}],"created":{{created}},"id":"{{id}}","model":"smollm2-135m-instruct-2024-10-31","system_fingerprint":"b1-3c585b3","object":"chat.completion.chunk"}'
              - template: 'data: {"choices":[{"finish_reason":null,"index":0,"delta":{"content":"{{content}}"}}],"created":{{created}},"id":"{{id}}","model":"smollm2-135m-instruct-2024-10-31","system_fingerprint":"b1-3c585b3","object":"chat.completion.chunk"}'
                times: 30
                values:
                  content:
                    text: To protect your head from the elements, wear a helmet when riding a bicycle. It's a simple yet effective way to safeguard your safety and comfort.
                    cuts: "2 8 5 5 5 4 9 1 5 2 7 5 7 2 8 1 3 2 2 7 4 10 4 3 10 5 7 4 8 1"
              - 'data: {"choices":[{"finish_reason":"stop","index":0,"delta":{}}],"created":{{created}},"id":"{{id}}","model":"smollm2-135m-instruct-2024-10-31","system_fingerprint":"b1-3c585b3","object":"chat.completion.chunk","timings":{"cache_n":0,"prompt_n":40,"prompt_ms":165.892,"prompt_per_token_ms":4.1472999999999995,"prompt_per_second":241.12072914908495,"predicted_n":31,"predicted_ms":519.575,"predicted_per_token_ms":16.760483870967743,"predicted_per_second":59.664148582976466}}'
              - "data: [DONE]"
        meta: {"recorded": "2026-12-26T08:59:54.992Z", "elapsed": 0.694, "key": "ada1576d47cad64a44c8dff6a5f723a674772bb3dceabcaecf5ad6118aa3b43c", "key_version": 2, "noise": {"created": 1798275595, "id": "chatcmpl-1KmJjahXkrAUSADS3hzPKidjA9FwRrGg"}}
end: true
