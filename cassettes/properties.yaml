llmcassette: 1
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
                text: A customer ordered an AB-1234, which had a bent wheel and arrived with a bent wheel.
            model: smollm2-135m-instruct-2024-10-31
            stop_reason: end_turn
            stop_sequence: null
            usage: {"cache_read_input_tokens": 0, "input_tokens": 48, "output_tokens": 24}
        meta: {"recorded": "2026-12-25T12:57:31Z", "elapsed": 2.312, "key": "9470a892a17daec3e678f3a8fc293e7175abdf391d3017052acec0c334eff9d9", "noise": {"id": "chatcmpl-JuDl8idkV3fCRwfXx0M6zP4ntYxErHmU"}}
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
        meta: {"recorded": "2026-12-25T12:57:33Z", "elapsed": 5.972, "key": "f857ee6399fe9010e0d68938ccc2fce7fe9e7eaf11fe5510616d00ce05363692", "noise": {"created": 1798203459, "id": "chatcmpl-dkXJp8wcgBIi0ZRhm8GyrPlIWhUn8KPM", "timings": {"cache_n": 0, "prompt_n": 41, "prompt_ms": 764.917, "prompt_per_token_ms": 18.65651219512195, "prompt_per_second": 53.600586730324984, "predicted_n": 72, "predicted_ms": 5195.256, "predicted_per_token_ms": 72.15633333333334, "predicted_per_second": 13.858797333567392}}}
  examples/test_properties.py::test_the_topic_does_not_depend_on_the_wording:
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
        meta: {"recorded": "2026-12-25T12:57:39Z", "elapsed": 2.488, "key": "69dd12715e2c71f11ddcd4dc30d3865496ecf17cf575c5095d567c5d1d1bcf98", "noise": {"created": 1798203462, "id": "chatcmpl-XJdE4HqguuAeWt1ssViqE5Oc1Vmih6rC", "timings": {"cache_n": 0, "prompt_n": 35, "prompt_ms": 743.428, "prompt_per_token_ms": 21.2408, "prompt_per_second": 47.079206056269065, "predicted_n": 28, "predicted_ms": 1731.668, "predicted_per_token_ms": 61.84528571428571, "predicted_per_second": 16.16938119778156}}}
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
        meta: {"recorded": "2026-12-25T12:57:42Z", "elapsed": 2.558, "key": "675f89de555ba6356536fea8799178c6b60293f995b9bbf4b7adf346581574e5", "noise": {"created": 1798203464, "id": "chatcmpl-v4YwlwUFbtICt2O3dKQt1tseuWXvASgE", "timings": {"cache_n": 0, "prompt_n": 35, "prompt_ms": 795.267, "prompt_per_token_ms": 22.721914285714288, "prompt_per_second": 44.01037638931327, "predicted_n": 28, "predicted_ms": 1737.997, "predicted_per_token_ms": 62.07132142857143, "predicted_per_second": 16.11049961536182}}}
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
        meta: {"recorded": "2026-12-25T12:57:44Z", "elapsed": 2.882, "key": "1fd9ef34d7dbfa3a372459fa8946fa8f02f81e025bcf333ae192ccb5664f2201", "noise": {"created": 1798203467, "id": "chatcmpl-DCvhfMWKkqqu2ec9xt34ddeyJRkowXNV", "timings": {"cache_n": 0, "prompt_n": 39, "prompt_ms": 878.334, "prompt_per_token_ms": 22.521384615384616, "prompt_per_second": 44.402243337955724, "predicted_n": 26, "predicted_ms": 1994.318, "predicted_per_token_ms": 76.70453846153846, "predicted_per_second": 13.037038225598925}}}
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
        meta: {"recorded": "2026-12-25T12:57:25Z", "elapsed": 3.946, "key": "56774770fc859487e0d792f9872ab459a171b2d6f39965ee1e83ee23e387f0a3", "noise": {"id": "TMJln8fBq8eJ3c2DGak13PZioObsqeIc", "created": 1798203449, "id_2": "chatcmpl-57bQRkIucVKzmGYIERJ9wzZV1LZDD9Hq", "timings": {"cache_n": 0, "prompt_n": 253, "prompt_ms": 1453.352, "prompt_per_token_ms": 5.744474308300395, "prompt_per_second": 174.08033291315525, "predicted_n": 31, "predicted_ms": 2482.175, "predicted_per_token_ms": 80.07016129032259, "predicted_per_second": 12.489046904428575}}}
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
        meta: {"recorded": "2026-12-25T12:57:29Z", "elapsed": 1.28, "key": "7899a4e52ad5e6abfdc2f229b571ce577fbd8dd21ba532baa189d3d216b4dd0d", "noise": {"created": 1798203451, "id": "chatcmpl-2Xh7eixxolX6o3py3VVNo2oklS8lgdCZ", "timings": {"cache_n": 0, "prompt_n": 100, "prompt_ms": 825.238, "prompt_per_token_ms": 8.25238, "prompt_per_second": 121.1771634364874, "predicted_n": 8, "predicted_ms": 443.902, "predicted_per_token_ms": 55.48775, "predicted_per_second": 18.021995845929958}, "id_2": "TMJln8fBq8eJ3c2DGak13PZioObsqeIc"}}
  examples/test_properties.py::test_triage_meets_the_schema_it_asked_for:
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
        meta: {"recorded": "2026-12-25T12:57:23Z", "elapsed": 1.77, "key": "b5f99da647503898d9c409b9f31f82a267d5daab64a7ea7f9f75d2bb0ba10473", "noise": {"created": 1798203445, "id": "chatcmpl-EIJHabTtnmygq5R2StXqz3IkuBoETzpR", "timings": {"cache_n": 0, "prompt_n": 41, "prompt_ms": 752.853, "prompt_per_token_ms": 18.362268292682927, "prompt_per_second": 54.459502718326156, "predicted_n": 25, "predicted_ms": 1003.479, "predicted_per_token_ms": 40.139160000000004, "predicted_per_second": 24.913326536977852}}}
end: true
