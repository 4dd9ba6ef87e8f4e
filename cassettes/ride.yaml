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
                  parameters: {type: object, properties: {city: {type: string}}, required: [city]}
        response:
          status: 200
          headers: {content-type: "application/json; charset=utf-8"}
          json:
            choices:
              - finish_reason: tool_calls
                index: 0
                message:
                  role: assistant
                  content: ""
                  tool_calls: [{type: function, function: {name: get_weather, arguments: '{"city": "Paris"}'}, id: $id}]
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage:
              completion_tokens: 29
              prompt_tokens: 253
              total_tokens: 282
              prompt_tokens_details: {cached_tokens: 0}
            id: $id_2
            timings: $timings
        meta: {recorded: "2026-12-25T12:39:14Z", elapsed: 1.615, key: "8d1a4834f33a5018f1b5aa3980f4ec8d5b030ce4352f260834aba3dcd3c224f2", noise: {id: "64vuwkyph4jHbh0ycK2yHa8vIgWvLGVD", created: 1798202355, id_2: chatcmpl-pb0hDNL5jXkDQHMBR4BuvU68A4bmn9TT, timings: {cache_n: 0, prompt_n: 253, prompt_ms: 617.474, prompt_per_token_ms: 2.440608695652174, prompt_per_second: 409.7338511419104, predicted_n: 29, predicted_ms: 986.175, predicted_per_token_ms: 34.00603448275862, predicted_per_second: 29.406545491418868}}}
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
                tool_calls: [{id: $id_2, function: {arguments: '{"city": "Paris"}', name: get_weather}, type: function}]
              - role: tool
                tool_call_id: $id_2
                content: It is sunny in Paris.
            max_tokens: 80
            temperature: 0
            tool_choice: none
            tools: {$same: all}
        response:
          status: 200
          headers: {content-type: "application/json; charset=utf-8"}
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
            usage:
              completion_tokens: 8
              prompt_tokens: 98
              total_tokens: 106
              prompt_tokens_details: {cached_tokens: 0}
            id: $id
            timings: $timings
        meta: {recorded: "2026-12-25T12:39:15Z", elapsed: 0.381, key: "39bdc98e7b227c31a919c80a6d8f6964dc2b25aef881f3d9d97b162424764cc6", noise: {created: 1798202356, id: chatcmpl-5AtGf1hybKAULSENOAiNiP2lOYW2fKT5, timings: {cache_n: 0, prompt_n: 98, prompt_ms: 244.757, prompt_per_token_ms: 2.497520408163265, prompt_per_second: 400.3971285805922, predicted_n: 8, predicted_ms: 126.31, predicted_per_token_ms: 15.78875, predicted_per_second: 63.33623624416119}, id_2: "64vuwkyph4jHbh0ycK2yHa8vIgWvLGVD"}}
end: true
