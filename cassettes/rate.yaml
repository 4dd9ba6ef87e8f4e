llmcassette: 1
tests:
  examples/test_rates.py::test_the_recorded_refund_rate:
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
            temperature: 0.7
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
            usage: {"completion_tokens": 27, "prompt_tokens": 44, "total_tokens": 71, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:58:55Z", "elapsed": 3.149, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203538, "id": "chatcmpl-ePJfcltc14MiT29fsIw2obqLOqEN6VcM", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1358.275, "prompt_per_token_ms": 30.869886363636365, "prompt_per_second": 32.39402919143767, "predicted_n": 27, "predicted_ms": 1770.857, "predicted_per_token_ms": 65.5872962962963, "predicted_per_second": 15.246855053795986}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 27, "prompt_tokens": 44, "total_tokens": 71, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:58:58Z", "elapsed": 3.235, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203541, "id": "chatcmpl-A1Sigqi0DsdY6oA9DpkJWwvW0gPJZAma", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1119.012, "prompt_per_token_ms": 25.432090909090906, "prompt_per_second": 39.32040049615196, "predicted_n": 27, "predicted_ms": 2085.158, "predicted_per_token_ms": 77.22807407407407, "predicted_per_second": 12.94865904646075}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
        response:
          status: 200
          headers: {"content-type": "application/json; charset=utf-8"}
          json:
            choices:
              - finish_reason: stop
                index: 0
                message:
                  role: assistant
                  content: |-
                    {
                      "topic": "refund",
                      "urgent": false
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 22, "prompt_tokens": 44, "total_tokens": 66, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:02Z", "elapsed": 2.42, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203544, "id": "chatcmpl-baJjDLKSDROtSOLzVKg3oJ47zaU7A3XG", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 908.578, "prompt_per_token_ms": 20.6495, "prompt_per_second": 48.42732269546479, "predicted_n": 22, "predicted_ms": 1486.836, "predicted_per_token_ms": 67.58345454545454, "predicted_per_second": 14.796520934386846}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 26, "prompt_tokens": 44, "total_tokens": 70, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:04Z", "elapsed": 3.081, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203547, "id": "chatcmpl-kAcJCFqj26Rg59ucsYRIVUStD80mzYya", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 841.93, "prompt_per_token_ms": 19.134772727272725, "prompt_per_second": 52.260876794982956, "predicted_n": 26, "predicted_ms": 2225.315, "predicted_per_token_ms": 85.58903846153846, "predicted_per_second": 11.683739156029596}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
                      "topic": "delivery",
                      "urgent": true
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 28, "prompt_tokens": 44, "total_tokens": 72, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:07Z", "elapsed": 3.532, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203551, "id": "chatcmpl-EwtoYr3NGPwKhNXjIvaODuIDEUVYVMLu", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1250.358, "prompt_per_token_ms": 28.41722727272727, "prompt_per_second": 35.18992160645192, "predicted_n": 28, "predicted_ms": 2256.552, "predicted_per_token_ms": 80.59114285714286, "predicted_per_second": 12.408311441526719}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
                      "topic": "delivery",
                      "urgent": true
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 24, "prompt_tokens": 44, "total_tokens": 68, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:11Z", "elapsed": 4.031, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203555, "id": "chatcmpl-FlDTsDr6I9t39XGzkKEvIhi0G9wK4Zbl", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 995.64, "prompt_per_token_ms": 22.62818181818182, "prompt_per_second": 44.19268008517135, "predicted_n": 24, "predicted_ms": 3022.231, "predicted_per_token_ms": 125.92629166666667, "predicted_per_second": 7.941153406208857}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 26, "prompt_tokens": 44, "total_tokens": 70, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:15Z", "elapsed": 3.316, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203558, "id": "chatcmpl-azOPF1WqBSVeDkq0biANbrUneiUbJHlx", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 925.647, "prompt_per_token_ms": 21.03743181818182, "prompt_per_second": 47.534319238327356, "predicted_n": 26, "predicted_ms": 2354.176, "predicted_per_token_ms": 90.54523076923077, "predicted_per_second": 11.044204001739887}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 28, "prompt_tokens": 44, "total_tokens": 72, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:18Z", "elapsed": 3.135, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203562, "id": "chatcmpl-3N77XDsUJ3qWALKYdtPJwscveof5sZMc", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1085.866, "prompt_per_token_ms": 24.678772727272726, "prompt_per_second": 40.52065356130498, "predicted_n": 28, "predicted_ms": 2029.859, "predicted_per_token_ms": 72.49496428571429, "predicted_per_second": 13.794061557970284}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 26, "prompt_tokens": 44, "total_tokens": 70, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:22Z", "elapsed": 3.451, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203565, "id": "chatcmpl-4g6VZBQPRvkXpeln4r9WZOZGKGUc3OoN", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1376.161, "prompt_per_token_ms": 31.276386363636366, "prompt_per_second": 31.97300315878738, "predicted_n": 26, "predicted_ms": 2047.2, "predicted_per_token_ms": 78.73846153846154, "predicted_per_second": 12.700273544353264}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 29, "prompt_tokens": 44, "total_tokens": 73, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:25Z", "elapsed": 2.823, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203568, "id": "chatcmpl-KxdlShUD9Sw1SPMQXV9SyBa7FpT5YdDJ", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 959.748, "prompt_per_token_ms": 21.812454545454546, "prompt_per_second": 45.8453677423657, "predicted_n": 29, "predicted_ms": 1837.222, "predicted_per_token_ms": 63.35248275862069, "predicted_per_second": 15.784701032319447}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 28, "prompt_tokens": 44, "total_tokens": 72, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:28Z", "elapsed": 3.09, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203571, "id": "chatcmpl-cXw5y57zPi2Gy4gS5wufwgDS24aWfG9R", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 778.886, "prompt_per_token_ms": 17.701954545454544, "prompt_per_second": 56.490937056257266, "predicted_n": 28, "predicted_ms": 2291.823, "predicted_per_token_ms": 81.85082142857142, "predicted_per_second": 12.21734837288918}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 25, "prompt_tokens": 44, "total_tokens": 69, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:31Z", "elapsed": 3.187, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203575, "id": "chatcmpl-owRYJtFYmzx3qFJjpLi8nNbX3AAf3Fhj", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1241.72, "prompt_per_token_ms": 28.220909090909092, "prompt_per_second": 35.434719582514575, "predicted_n": 25, "predicted_ms": 1924.468, "predicted_per_token_ms": 76.97872000000001, "predicted_per_second": 12.990603117329048}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 26, "prompt_tokens": 44, "total_tokens": 70, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:35Z", "elapsed": 3.021, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203578, "id": "chatcmpl-BxIppMiKkp927SGZmHN5fio4RrIqAL6g", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1167.517, "prompt_per_token_ms": 26.534477272727273, "prompt_per_second": 37.686817408226176, "predicted_n": 26, "predicted_ms": 1829.516, "predicted_per_token_ms": 70.366, "predicted_per_second": 14.211408919080238}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 27, "prompt_tokens": 44, "total_tokens": 71, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:38Z", "elapsed": 3.058, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203581, "id": "chatcmpl-A5YFjw5MBeDXjx0G3bQt7ShG1HoTDf7K", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1113.869, "prompt_per_token_ms": 25.315204545454545, "prompt_per_second": 39.50195220443338, "predicted_n": 27, "predicted_ms": 1909.295, "predicted_per_token_ms": 70.71462962962963, "predicted_per_second": 14.141345365697807}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
        meta: {"recorded": "2026-12-25T12:59:41Z", "elapsed": 3.004, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203584, "id": "chatcmpl-rqNMASGIsqQH3nYalhA9AGmnLyPnnxyH", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1173.822, "prompt_per_token_ms": 26.677772727272725, "prompt_per_second": 37.484388604064335, "predicted_n": 27, "predicted_ms": 1817.154, "predicted_per_token_ms": 67.302, "predicted_per_second": 14.858399453210902}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 26, "prompt_tokens": 44, "total_tokens": 70, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:44Z", "elapsed": 2.852, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203587, "id": "chatcmpl-k7giyfezV3Ncx1lJFA4QzhfN0wuMvx17", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1088.75, "prompt_per_token_ms": 24.744318181818183, "prompt_per_second": 40.41331802525833, "predicted_n": 26, "predicted_ms": 1746.541, "predicted_per_token_ms": 67.17465384615384, "predicted_per_second": 14.886567220580565}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 26, "prompt_tokens": 44, "total_tokens": 70, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:47Z", "elapsed": 2.887, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203590, "id": "chatcmpl-Wf6dwb8URlyy8e91O1ZgxTmf9a1q5eQ8", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1063.709, "prompt_per_token_ms": 24.175204545454548, "prompt_per_second": 41.36469654764602, "predicted_n": 26, "predicted_ms": 1803.957, "predicted_per_token_ms": 69.38296153846154, "predicted_per_second": 14.4127603928475}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 28, "prompt_tokens": 44, "total_tokens": 72, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:50Z", "elapsed": 2.957, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203593, "id": "chatcmpl-ig0WTuJQZ8MDOeCVBRJwhfi571XyCVIe", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1132.997, "prompt_per_token_ms": 25.74993181818182, "prompt_per_second": 38.835054285227585, "predicted_n": 28, "predicted_ms": 1799.751, "predicted_per_token_ms": 64.27682142857142, "predicted_per_second": 15.557707705121432}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 26, "prompt_tokens": 44, "total_tokens": 70, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:53Z", "elapsed": 2.679, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203596, "id": "chatcmpl-0gFxOSYk3EQ0Vc6CnggChH9EUfbQ60AS", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1040.875, "prompt_per_token_ms": 23.65625, "prompt_per_second": 42.27212681638045, "predicted_n": 26, "predicted_ms": 1607.828, "predicted_per_token_ms": 61.83953846153846, "predicted_per_second": 16.17088395027329}}}
      - extends: -1
        request:
          method: POST
          url: http://127.0.0.1:8099/v1/chat/completions
          json:
            model: smollm2-135m-instruct-2024-10-31
            stream: false
            messages: {"$same": "all"}
            max_tokens: 80
            response_format: {"$same": "all"}
            temperature: 0.7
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
            usage: {"completion_tokens": 26, "prompt_tokens": 44, "total_tokens": 70, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-25T12:59:56Z", "elapsed": 2.624, "key": "38aa084a5615635c983e170207978b04c2c054a2a7e0b945fe89a428c42040fd", "noise": {"created": 1798203598, "id": "chatcmpl-7w4zgNHSsNHJl11iY8o7Y7zclaF8LuFf", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 1053.668, "prompt_per_token_ms": 23.947, "prompt_per_second": 41.75888420261411, "predicted_n": 26, "predicted_ms": 1548.194, "predicted_per_token_ms": 59.545923076923074, "predicted_per_second": 16.793760988609957}}}
end: true
