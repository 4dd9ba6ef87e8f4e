llmcassette: 1
tests:
  examples/test_assistant.py::test_a_plain_answer:
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            messages:
              - role: system
                content: |-
                  You are the support assistant of a bicycle shop.
                  Answer in one short, friendly sentence.
              - role: user
                content: How do I fix a flat tire?
            max_tokens: 80
            temperature: 0
        response:
          status: 200
          headers: {"content-type": "application/json; charset=utf-8"}
          json:
            choices:
              - finish_reason: length
                index: 0
                message:
                  role: assistant
                  content: |-
                    To fix a flat tire, follow these steps:

                    1. **Check the tire**: Ensure the tire is flat and the tire is not inflated. If the tire is flat, it's best to get it repaired.

                    2. **Check the tire's tread**: If the tire is flat, it's best to get it repaired. If the tire is flat, it's best to get it
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 80, "prompt_tokens": 41, "total_tokens": 121, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T13:18:39Z", "elapsed": 6.247, "key": "9b902b12b2d7f7b3abfc31f3ba3f01ab86cfda713e167059b7d760a2a1d62926", "noise": {"created": 1798204726, "id": "chatcmpl-kISGXXUsWpAGeawXSlceCzvqZFQCWqou", "timings": {"cache_n": 0, "prompt_n": 41, "prompt_ms": 1067.032, "prompt_per_token_ms": 26.025170731707316, "prompt_per_second": 38.424339663665194, "predicted_n": 80, "predicted_ms": 5168.789, "predicted_per_token_ms": 64.60986249999999, "predicted_per_second": 15.477513204737125}}}
end: true
