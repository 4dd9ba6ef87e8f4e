llmcassette: 1
tests:
  examples/test_assistant.py::test_an_anthropic_call:
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:8099/v1/messages
          headers: {anthropic-version: "2026-10-21"}
          json:
            max_tokens: 80
            messages:
              - role: user
                content: My new bicycle arrived with a bent wheel. I want a refund.
            model: smollm2-135m-instruct-2024-10-31
            system: Summarize the customer's ticket in one sentence.
        response:
          status: 200
          headers: {content-type: "application/json; charset=utf-8"}
          json:
            id: $id
            type: message
            role: assistant
            content:
              - type: text
                text: This sentence is clear and concise, and it effectively conveys the customer's disappointment with their bicycle's bent wheel.
            model: smollm2-135m-instruct-2024-10-31
            stop_reason: end_turn
            stop_sequence: null
            usage: {cache_read_input_tokens: 0, input_tokens: 39, output_tokens: 23}
        meta: {recorded: "2026-12-25T12:39:16Z", elapsed: 0.492, key: e6ea99b2865859753831ab43b41936336da7a5066296cc754b930eb45455503b, noise: {id: chatcmpl-RbS9MEseNg6h6Z9T9flbxZ5dix6ohs0d}}
end: true
