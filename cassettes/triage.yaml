llmcassette: 2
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
        meta: {"recorded": "2026-12-26T08:59:55.717Z", "elapsed": 0.631, "key": "655c7fe5bb1de9189be50081986642aaff9414411b4fb522a00eda01eb0bf505", "key_version": 2, "noise": {"created": 1798275596, "id": "chatcmpl-xJSFWthpQuWATMf31XM4ATNiDQGufvii", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 183.746, "prompt_per_token_ms": 4.176045454545455, "prompt_per_second": 239.46099506928041, "predicted_n": 27, "predicted_ms": 439.298, "predicted_per_token_ms": 16.270296296296298, "predicted_per_second": 61.46169570542092}}}
end: true
