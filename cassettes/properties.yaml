llmcassette: 3
tests:
  examples/test_properties.py::test_a_summary_invents_no_order_number:
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:8099/v1/messages
          headers: {"anthropic-version": "2026-10-21"}
          json:
            max_tokens: 80
            messages:
              - role: user
                content: Order AB-1234 arrived with a bent wheel. Please replace order AB-1234.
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
                text: Yes, I agree that the customer's ticket should be replaced with "AB-1234". Thank you for reviewing the customer's ticket and providing the updated information.
            model: smollm2-135m-instruct-2024-10-31
            stop_reason: end_turn
            stop_sequence: null
            usage: {"cache_read_input_tokens": 0, "input_tokens": 48, "output_tokens": 36}
        meta: {"recorded": "2026-12-26T09:00:55.932Z", "elapsed": 0.777, "key": "9470a892a17daec3e678f3a8fc293e7175abdf391d3017052acec0c334eff9d9", "key_version": 2, "noise": {"id": "chatcmpl-MPnAoAq1YXMMIH7kYA0if0l2Gda2YNvZ"}}
  examples/test_properties.py::test_an_answer_is_prompt_and_leaks_nothing:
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
                content: How often should I oil my chain?
            max_tokens: 80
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
                  content: To oil your chain, it's best to do it every 600 to 1,000 miles, depending on the type of oil and the type of chain you have. If you're new to oiling, it's a good idea to start with a low-octane oil and gradually increase it as you get more comfortable.
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 72, "prompt_tokens": 41, "total_tokens": 113, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:04.204Z", "elapsed": 1.305, "key": "f857ee6399fe9010e0d68938ccc2fce7fe9e7eaf11fe5510616d00ce05363692", "key_version": 2, "noise": {"created": 1798275605, "id": "chatcmpl-Er1uSKgZH18fSiDyXMCEZZPXO23D8UmB", "timings": {"cache_n": 0, "prompt_n": 41, "prompt_ms": 159.889, "prompt_per_token_ms": 3.8997317073170734, "prompt_per_second": 256.42789685344206, "predicted_n": 72, "predicted_ms": 1136.989, "predicted_per_token_ms": 15.79151388888889, "predicted_per_second": 63.32515090295509}}}
  examples/test_properties.py::test_the_topic_does_not_depend_on_the_wording:
    varies: {"urgent": "any"}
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
                content: I want a refund.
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
                      "urgent": false
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 28, "prompt_tokens": 35, "total_tokens": 63, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:05.553Z", "elapsed": 0.656, "key": "e0f4bfb84252a888a15300916fcf8bc99b8017c8fda185e4a17976ee93debc8e", "key_version": 2, "noise": {"created": 1798275606, "id": "chatcmpl-Sp4ktDgY50otkgmkWmeye7wFvKPgyFSR", "timings": {"cache_n": 0, "prompt_n": 35, "prompt_ms": 162.462, "prompt_per_token_ms": 4.641771428571428, "prompt_per_second": 215.43499402937303, "predicted_n": 28, "predicted_ms": 482.605, "predicted_per_token_ms": 17.235892857142858, "predicted_per_second": 58.01846230354016}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages:
              - {"$same": "1-1"}
              - role: user
                content: Please refund my order.
            max_tokens: 80
            response_format: {"$same": "all"}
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
                      "urgent": false
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 28, "prompt_tokens": 35, "total_tokens": 63, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:06.246Z", "elapsed": 0.644, "key": "45eb925486fd511521b03f5962632619ab82ecd681248f7427ddba6899289e5f", "key_version": 2, "parent": "e0f4bfb8", "noise": {"created": 1798275606, "id": "chatcmpl-y9bk5WMfxPnrOfocRtFrF2wGUsloGt3y", "timings": {"cache_n": 0, "prompt_n": 35, "prompt_ms": 140.406, "prompt_per_token_ms": 4.0116000000000005, "prompt_per_second": 249.2770964203809, "predicted_n": 28, "predicted_ms": 494.009, "predicted_per_token_ms": 17.64317857142857, "predicted_per_second": 56.67912932760334}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages:
              - {"$same": "1-1"}
              - role: user
                content: Can I get a refund for this bicycle?
            max_tokens: 80
            response_format: {"$same": "all"}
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
            usage: {"completion_tokens": 26, "prompt_tokens": 39, "total_tokens": 65, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:06.929Z", "elapsed": 0.739, "key": "9da7d3920589272bcaefa2f84fd99ea3e731df9b947bf30316691f6e23f0c29b", "key_version": 2, "parent": "45eb9254", "noise": {"created": 1798275607, "id": "chatcmpl-4yna5C3WPPE963WgAPv9KTzsjw4DaW6V", "timings": {"cache_n": 0, "prompt_n": 39, "prompt_ms": 193.726, "prompt_per_token_ms": 4.967333333333333, "prompt_per_second": 201.31525969668502, "predicted_n": 26, "predicted_ms": 533.851, "predicted_per_token_ms": 20.53273076923077, "predicted_per_second": 48.70272791471778}}}
  examples/test_properties.py::test_the_weather_is_looked_up:
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            messages:
              - role: user
                content: What is the weather in Lisbon?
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
                        arguments: '{"city": "Lisbon"}'
                      id: $id
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 31, "prompt_tokens": 253, "total_tokens": 284, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id_2
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:00.891Z", "elapsed": 1.855, "key": "56774770fc859487e0d792f9872ab459a171b2d6f39965ee1e83ee23e387f0a3", "key_version": 2, "noise": {"id": "RFNRkUVnR9CFq0MzrvxlG8hxXfUwDJiH", "created": 1798275602, "id_2": "chatcmpl-Shspek8p4mtWNvKqUtETv4639g7HYyqY", "timings": {"cache_n": 0, "prompt_n": 253, "prompt_ms": 640.754, "prompt_per_token_ms": 2.5326245059288537, "prompt_per_second": 394.84732050053526, "predicted_n": 31, "predicted_ms": 1200.446, "predicted_per_token_ms": 38.724064516129026, "predicted_per_second": 25.823735511634844}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            messages:
              - role: user
                content: What is the weather in Lisbon?
              - content: ""
                role: assistant
                tool_calls:
                  - id: $id_2
                    function:
                      arguments: '{"city": "Lisbon"}'
                      name: get_weather
                    type: function
              - role: tool
                tool_call_id: $id_2
                content: It is sunny in Lisbon.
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
                  content: The weather in Lisbon is sunny.
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 8, "prompt_tokens": 100, "total_tokens": 108, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:02.795Z", "elapsed": 0.425, "key": "7899a4e52ad5e6abfdc2f229b571ce577fbd8dd21ba532baa189d3d216b4dd0d", "key_version": 2, "parent": "56774770", "noise": {"created": 1798275603, "id": "chatcmpl-5f5kpGgwvaELp1QdBkhAauogQZciEORY", "timings": {"cache_n": 0, "prompt_n": 100, "prompt_ms": 284.777, "prompt_per_token_ms": 2.8477699999999997, "prompt_per_second": 351.15195398504795, "predicted_n": 8, "predicted_ms": 130.966, "predicted_per_token_ms": 16.37075, "predicted_per_second": 61.08455629705419}, "id_2": "RFNRkUVnR9CFq0MzrvxlG8hxXfUwDJiH"}}
  examples/test_properties.py::test_triage_meets_the_schema_it_asked_for:
    varies: {"urgent": "any"}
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
                content: The chain keeps falling off. Can you repair it?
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
                      "topic": "repair",
                      "urgent": true
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 25, "prompt_tokens": 41, "total_tokens": 66, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:00.119Z", "elapsed": 0.687, "key": "89f4d07466e5118f4106c58f816cdb119531db234a940cf643520c7941fb90f9", "key_version": 2, "noise": {"created": 1798275600, "id": "chatcmpl-a9wLCAhXOck3SQkTNW3t0n8sCwi9SSn0", "timings": {"cache_n": 0, "prompt_n": 41, "prompt_ms": 226.317, "prompt_per_token_ms": 5.519926829268293, "prompt_per_second": 181.16182169258164, "predicted_n": 25, "predicted_ms": 453.156, "predicted_per_token_ms": 18.12624, "predicted_per_second": 55.16863949721509}}}
end: true
