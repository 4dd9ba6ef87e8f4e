llmcassette: 1
tests:
  examples/test_assistant.py::test_structured_output:
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages:
              - role: system
                content: Classify the ticket as refund, delivery or repair. Reply in JSON.
              - role: user
                content: My new bicycle arrived with a bent wheel. I want a refund.
            max_tokens: 80
            response_format:
              type: json_schema
              json_schema:
                schema:
                  properties:
                    topic: {"enum": ["refund", "delivery", "repair"], "title": "Topic", "type": "string"}
                    urgent: {"title": "Urgent", "type": "boolean"}
                  required: ["topic", "urgent"]
                  title: Triage
                  type: object
                  additionalProperties: false
                name: Triage
                strict: true
            temperature: 0
        response:
          status: 200
          headers: {"content-type": "application/json; charset=utf-8"}
          json:
            choices:
              - finish_reason: stop
                index: 0
                message:
                  role: assistant
                  content: |
                    {
                      "topic": "refund",
                      "urgent": true
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 27, "prompt_tokens": 44, "total_tokens": 71, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T13:18:48Z", "elapsed": 3.642, "key": "d7480bc1802ef631d2f0d016ad2ae517e9d32189758cd7300a55f866bba5285c", "noise": {"created": 1798204732, "id": "chatcmpl-rfozoh6VwrBK645xwBgyKS1UUaRMweqd", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 870.094, "prompt_per_token_ms": 19.774863636363637, "prompt_per_second": 50.56924883978052, "predicted_n": 27, "predicted_ms": 2738.08, "predicted_per_token_ms": 101.41037037037037, "predicted_per_second": 9.860924443405597}}}
end: true
