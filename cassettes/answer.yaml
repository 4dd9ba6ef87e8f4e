llmcassette: 2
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
        meta: {"recorded": "2026-12-26T08:59:53.060Z", "elapsed": 1.873, "key": "9b902b12b2d7f7b3abfc31f3ba3f01ab86cfda713e167059b7d760a2a1d62926", "key_version": 2, "noise": {"created": 1798275594, "id": "chatcmpl-CDfQyvn6MrG1mbCbiy56rhLXTAOn4GAv", "timings": {"cache_n": 0, "prompt_n": 41, "prompt_ms": 319.546, "prompt_per_token_ms": 7.79380487804878, "prompt_per_second": 128.3070356067671, "predicted_n": 80, "predicted_ms": 1528.797, "predicted_per_token_ms": 19.1099625, "predicted_per_second": 52.3287264430791}}}
end: true
