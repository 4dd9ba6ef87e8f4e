llmcassette: 1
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
        meta: {"recorded": "2026-12-25T13:18:52Z", "elapsed": 5.351, "key": "8d1a4834f33a5018f1b5aa3980f4ec8d5b030ce4352f260834aba3dcd3c224f2", "noise": {"id": "qMrHcqy9BUmmF1gHK39eT4EufgdzbtPR", "created": 1798204738, "id_2": "chatcmpl-NMzI6PqWviePUEggUnboKD6v2ZfeJiw5", "timings": {"cache_n": 0, "prompt_n": 253, "prompt_ms": 2067.14, "prompt_per_token_ms": 8.170513833992095, "prompt_per_second": 122.39132327757191, "predicted_n": 29, "predicted_ms": 3265.361, "predicted_per_token_ms": 112.59865517241379, "predicted_per_second": 8.881100742000655}}}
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
        meta: {"recorded": "2026-12-25T13:18:58Z", "elapsed": 1.702, "key": "39bdc98e7b227c31a919c80a6d8f6964dc2b25aef881f3d9d97b162424764cc6", "noise": {"created": 1798204739, "id": "chatcmpl-wmHzBIQnhYdWSlwtWUx72afEPI3ZdJNh", "timings": {"cache_n": 0, "prompt_n": 98, "prompt_ms": 1058.199, "prompt_per_token_ms": 10.797948979591837, "prompt_per_second": 92.61018012680034, "predicted_n": 8, "predicted_ms": 604.405, "predicted_per_token_ms": 75.550625, "predicted_per_second": 13.236157874273045}, "id_2": "qMrHcqy9BUmmF1gHK39eT4EufgdzbtPR"}}
end: true
