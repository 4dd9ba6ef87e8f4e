llmcassette: 2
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
                  To submit a refund for your bicycle, please follow these steps:

                  1. Check the bicycle's receipt and note the date of purchase.
                  2. Check the condition of the wheel, noting any damage or wear.
                  3. If the wheel is bent, it's best to return it for a repair.
                  4. If the wheel is not damaged, you can return it to the retailer
            model: smollm2-135m-instruct-2024-10-31
            stop_reason: max_tokens
            stop_sequence: null
            usage: {"cache_read_input_tokens": 0, "input_tokens": 39, "output_tokens": 80}
        meta: {"recorded": "2026-12-26T08:59:58.424Z", "elapsed": 1.642, "key": "e6ea99b2865859753831ab43b41936336da7a5066296cc754b930eb45455503b", "key_version": 2, "noise": {"id": "chatcmpl-cq8KHaAMP45iNpSDykDXcGw1pUEV1Fo4"}}
end: true
