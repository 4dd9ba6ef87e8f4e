llmcassette: 1
tests:
  examples/test_assistant.py::test_an_anthropic_call:
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:8099/v1/messages
          headers: {"anthropic-version": "2026-10-21"}
          json:
            max_tokens: 80
            messages:
              - role: user
                content: My new bicycle arrived with a bent wheel. I want a refund.
            model: smollm2-135m-instruct-2024-10-31
            system: Summarize the customer's ticket in one sentence.
        response:
          status: 200
          headers: {"content-type": "application/json; charset=utf-8"}
          json:
            id: $id
            type: message
            role: assistant
            content:
              - type: text
                text: |-
                  Here is the revised sentence:

                  "My new bicycle has a bent wheel, so I want a refund."
            model: smollm2-135m-instruct-2024-10-31
            stop_reason: end_turn
            stop_sequence: null
            usage: {"cache_read_input_tokens": 0, "input_tokens": 39, "output_tokens": 24}
        meta: {"recorded": "2026-12-25T13:19:00Z", "elapsed": 2.719, "key": "e6ea99b2865859753831ab43b41936336da7a5066296cc754b930eb45455503b", "noise": {"id": "chatcmpl-we5Pv5ztizYHT8cOTNHtTuzQPPhFCY6K"}}
end: true
