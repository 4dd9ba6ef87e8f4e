llmcassette: 2
tests:
  examples/test_assistant.py::test_a_tool_loop:
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            messages:
              - role: user
                content: What is the weather in Paris?
            max_tokens: 80
            temperature: 0
            tool_choice: required
            tools:
              - type: function
                function:
                  name: get_weather
                  description: Get the weather in a city.
                  parameters: {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        response:
          status: 200
          headers: {"content-type": "application/json; charset=utf-8"}
          json:
            choices:
              - finish_reason: tool_calls
                index: 0
                message:
                  role: assistant
                  content: ""
                  tool_calls:
                    - type: function
                      function:
                        name: get_weather
                        arguments: '{"city": "Paris"}'
                      id: $id
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 29, "prompt_tokens": 253, "total_tokens": 282, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id_2
            timings: $timings
        meta: {"recorded": "2026-12-26T08:59:56.388Z", "elapsed": 1.493, "key": "8d1a4834f33a5018f1b5aa3980f4ec8d5b030ce4352f260834aba3dcd3c224f2", "key_version": 2, "noise": {"id": "wBTgj6tFRgftBEh3hasDP4H5wQygIjgS", "created": 1798275597, "id_2": "chatcmpl-V93kdNmVk80QEJokiUKWJtTYoGYvaYAt", "timings": {"cache_n": 0, "prompt_n": 253, "prompt_ms": 565.39, "prompt_per_token_ms": 2.2347430830039525, "prompt_per_second": 447.4787314950742, "predicted_n": 29, "predicted_ms": 913.376, "predicted_per_token_ms": 31.495724137931035, "predicted_per_second": 31.750341589881934}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            messages:
              - role: user
                content: What is the weather in Paris?
              - content: ""
                role: assistant
                tool_calls:
                  - id: $id_2
                    function:
                      arguments: '{"city": "Paris"}'
                      name: get_weather
                    type: function
              - role: tool
                tool_call_id: $id_2
                content: It is sunny in Paris.
            max_tokens: 80
            temperature: 0
            tool_choice: none
            tools: {"$same": "all"}
        response:
          status: 200
          headers: {"content-type": "application/json; charset=utf-8"}
          json:
            choices:
              - finish_reason: stop
                index: 0
                message:
                  role: assistant
                  content: The weather in Paris is sunny.
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 8, "prompt_tokens": 98, "total_tokens": 106, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T08:59:57.920Z", "elapsed": 0.454, "key": "39bdc98e7b227c31a919c80a6d8f6964dc2b25aef881f3d9d97b162424764cc6", "key_version": 2, "parent": "8d1a4834", "noise": {"created": 1798275598, "id": "chatcmpl-npFFUjN6uFm65bZvuPadYrLAEM3Y01Qp", "timings": {"cache_n": 0, "prompt_n": 98, "prompt_ms": 306.817, "prompt_per_token_ms": 3.1307857142857145, "prompt_per_second": 319.4086377221601, "predicted_n": 8, "predicted_ms": 136.997, "predicted_per_token_ms": 17.124625, "predicted_per_second": 58.395439316189396}, "id_2": "wBTgj6tFRgftBEh3hasDP4H5wQygIjgS"}}
end: true
