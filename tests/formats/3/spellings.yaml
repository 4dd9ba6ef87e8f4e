llmcassette: 3
tests:
  tests/test_weather.py::test_forecast:
    calls:
      - request:
          method: POST
          url: http://localhost/v1/chat/completions
          json:
            model: gpt-4o-2024-08-06
            messages:
              - role: user
                content: Hi
              - role: assistant
                content: Hello
                tool_calls:
                  - id: c
                    function:
                      name: f
                      arguments: |-
                        {"city": "Z\u00fcrich",
                         "days": [1, 2]}
                refusal: null
            tools: [{"type": "function", "function": {"name": "f", "strict": null}}]
        response:
          status: 200
          headers: {"content-type": "application/json"}
          json:
            choices:
              - message:
                  role: assistant
                  content: Sunny.
        meta: {"recorded": "2026-12-31T00:00:00.000Z", "elapsed": 0.01, "key": "8ddf78a2d3d93f4e5c697d72f88d2f0cfc52e5373a3c2e7938812426ddb5ee59", "key_version": 3}
end: true
