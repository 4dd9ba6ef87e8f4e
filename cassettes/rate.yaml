llmcassette: 3
tests:
  examples/test_rates.py::test_the_recorded_refund_rate:
    varies: {"urgent": "any"}
    rates: {"pass rate": {"passed": 17, "n": 20, "first": 1, "last": 20}}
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
        meta: {"recorded": "2026-12-26T09:00:07.713Z", "elapsed": 0.733, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "noise": {"created": 1798275608, "id": "chatcmpl-Dpmrui77ZAScjC70YuZM2zfftfAtOu3W", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 194.371, "prompt_per_token_ms": 4.417522727272727, "prompt_per_second": 226.37121792860043, "predicted_n": 26, "predicted_ms": 527.622, "predicted_per_token_ms": 20.293153846153846, "predicted_per_second": 49.27770259769305}}}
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
                      "urgent": true
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 23, "prompt_tokens": 44, "total_tokens": 67, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:08.492Z", "elapsed": 0.67, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275609, "id": "chatcmpl-1KmCw7F1uPWTsttK1cNGocrigc0f1tBE", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 199.068, "prompt_per_token_ms": 4.524272727272727, "prompt_per_second": 221.02999979906363, "predicted_n": 23, "predicted_ms": 452.839, "predicted_per_token_ms": 19.688652173913045, "predicted_per_second": 50.790678364716825}}}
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
                      "urgent": true
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 22, "prompt_tokens": 44, "total_tokens": 66, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:09.198Z", "elapsed": 0.701, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275609, "id": "chatcmpl-A51hPmTblOZQaDx8CaigbmJkGeo0xWJw", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 273.809, "prompt_per_token_ms": 6.222931818181819, "prompt_per_second": 160.6959595922705, "predicted_n": 22, "predicted_ms": 416.969, "predicted_per_token_ms": 18.953136363636364, "predicted_per_second": 52.76171609879871}}}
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
        meta: {"recorded": "2026-12-26T09:00:09.937Z", "elapsed": 0.69, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275610, "id": "chatcmpl-Wi6KqS0S82jLn6adhREdba4jOfWS404Z", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 243.308, "prompt_per_token_ms": 5.529727272727272, "prompt_per_second": 180.8407450638697, "predicted_n": 26, "predicted_ms": 436.18, "predicted_per_token_ms": 16.776153846153846, "predicted_per_second": 59.60841854280343}}}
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
        meta: {"recorded": "2026-12-26T09:00:10.653Z", "elapsed": 0.662, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275611, "id": "chatcmpl-Kd5CuoX6Ce090VbGcnJHNwMZ5RhXMDIX", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 222.67, "prompt_per_token_ms": 5.060681818181818, "prompt_per_second": 197.6018323078996, "predicted_n": 26, "predicted_ms": 431.189, "predicted_per_token_ms": 16.58419230769231, "predicted_per_second": 60.29838423521935}}}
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
        meta: {"recorded": "2026-12-26T09:00:11.340Z", "elapsed": 0.704, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275612, "id": "chatcmpl-062usmLWL7IAewZ2Y5XF59GdBwrhwuD0", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 229.523, "prompt_per_token_ms": 5.216431818181818, "prompt_per_second": 191.70192094038507, "predicted_n": 28, "predicted_ms": 466.206, "predicted_per_token_ms": 16.650214285714288, "predicted_per_second": 60.05928709626217}}}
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
        meta: {"recorded": "2026-12-26T09:00:12.069Z", "elapsed": 0.665, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275612, "id": "chatcmpl-5d4LDiHUWtYFjLN39rn11kD6Au2C9tio", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 234.105, "prompt_per_token_ms": 5.320568181818182, "prompt_per_second": 187.94985156233315, "predicted_n": 26, "predicted_ms": 423.299, "predicted_per_token_ms": 16.280730769230768, "predicted_per_second": 61.42230432861878}}}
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
        meta: {"recorded": "2026-12-26T09:00:12.774Z", "elapsed": 0.698, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275613, "id": "chatcmpl-oBduY0wKezHRLsgx3qvhhsykGqn8s2ee", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 224.308, "prompt_per_token_ms": 5.0979090909090905, "prompt_per_second": 196.1588530056886, "predicted_n": 28, "predicted_ms": 464.053, "predicted_per_token_ms": 16.57332142857143, "predicted_per_second": 60.337935537535586}}}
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
        meta: {"recorded": "2026-12-26T09:00:13.498Z", "elapsed": 0.766, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275614, "id": "chatcmpl-3ryS3xMiiFTiA450O6vPOmxplyxDDlW5", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 248.958, "prompt_per_token_ms": 5.6581363636363635, "prompt_per_second": 176.7366383084697, "predicted_n": 28, "predicted_ms": 509.321, "predicted_per_token_ms": 18.190035714285717, "predicted_per_second": 54.975153194154565}}}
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
        meta: {"recorded": "2026-12-26T09:00:14.303Z", "elapsed": 0.863, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275615, "id": "chatcmpl-9lZFbqhmGEgNZIJ8x1UKvhpcfmQFvZm2", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 280.078, "prompt_per_token_ms": 6.365409090909091, "prompt_per_second": 157.09909382386337, "predicted_n": 27, "predicted_ms": 563.231, "predicted_per_token_ms": 20.860407407407408, "predicted_per_second": 47.937702292665}}}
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
        meta: {"recorded": "2026-12-26T09:00:15.203Z", "elapsed": 1.05, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275616, "id": "chatcmpl-tNh7sxLkyyMAMDrbJwfcmpBsmtcL68in", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 247.136, "prompt_per_token_ms": 5.616727272727273, "prompt_per_second": 178.03962190858476, "predicted_n": 28, "predicted_ms": 495.796, "predicted_per_token_ms": 17.707, "predicted_per_second": 56.4748404585757}}}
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
        meta: {"recorded": "2026-12-26T09:00:16.291Z", "elapsed": 0.797, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275617, "id": "chatcmpl-LEtEIalqmwKnkesNJNfXrkjYAwthwmsR", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 281.683, "prompt_per_token_ms": 6.401886363636364, "prompt_per_second": 156.20395977038018, "predicted_n": 27, "predicted_ms": 504.662, "predicted_per_token_ms": 18.691185185185184, "predicted_per_second": 53.50115522864809}}}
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
        meta: {"recorded": "2026-12-26T09:00:17.119Z", "elapsed": 0.671, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275617, "id": "chatcmpl-GrmkWs2F3eEq6DMvlsogcpA7bkeEYKuA", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 246.717, "prompt_per_token_ms": 5.607204545454546, "prompt_per_second": 178.34198697292848, "predicted_n": 26, "predicted_ms": 416.397, "predicted_per_token_ms": 16.01526923076923, "predicted_per_second": 62.44041143428027}}}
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
        meta: {"recorded": "2026-12-26T09:00:17.832Z", "elapsed": 0.69, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275618, "id": "chatcmpl-WcgIa7CjTgQJ7VnImVwqFH7F3kqe3Uw2", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 226.509, "prompt_per_token_ms": 5.147931818181818, "prompt_per_second": 194.25276699822084, "predicted_n": 28, "predicted_ms": 455.679, "predicted_per_token_ms": 16.27425, "predicted_per_second": 61.44676405978771}}}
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
                      "urgent": true
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 22, "prompt_tokens": 44, "total_tokens": 66, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:18.548Z", "elapsed": 0.604, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275619, "id": "chatcmpl-z0gZxfqv3aElYR8Akpztr5pyu0r3mViB", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 225.313, "prompt_per_token_ms": 5.12075, "prompt_per_second": 195.28389396084557, "predicted_n": 22, "predicted_ms": 370.448, "predicted_per_token_ms": 16.838545454545454, "predicted_per_second": 59.38755236902346}}}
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
        meta: {"recorded": "2026-12-26T09:00:19.178Z", "elapsed": 0.632, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275619, "id": "chatcmpl-Prq0LSsZUYgwQ7vcklu0IH3NH52xcgwS", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 226.954, "prompt_per_token_ms": 5.158045454545455, "prompt_per_second": 193.87188593283219, "predicted_n": 25, "predicted_ms": 397.283, "predicted_per_token_ms": 15.89132, "predicted_per_second": 62.92743459951722}}}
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
                      "urgent": false
                    }
            created: $created
            model: smollm2-135m-instruct-2024-10-31
            system_fingerprint: b1-3c585b3
            object: chat.completion
            usage: {"completion_tokens": 24, "prompt_tokens": 44, "total_tokens": 68, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:19.834Z", "elapsed": 0.692, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275620, "id": "chatcmpl-M1F3300Fhm9qyfiM8RjZuqOxMvoJfApF", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 242.613, "prompt_per_token_ms": 5.513931818181818, "prompt_per_second": 181.3587895125158, "predicted_n": 24, "predicted_ms": 436.957, "predicted_per_token_ms": 18.206541666666666, "predicted_per_second": 54.92531301707034}}}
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
            usage: {"completion_tokens": 25, "prompt_tokens": 44, "total_tokens": 69, "prompt_tokens_details": {"cached_tokens": 0}}
            id: $id
            timings: $timings
        meta: {"recorded": "2026-12-26T09:00:20.571Z", "elapsed": 0.689, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275621, "id": "chatcmpl-YAvYF1wrN7M3T1SQKcMmTkyabkAiDo5S", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 249.322, "prompt_per_token_ms": 5.666409090909091, "prompt_per_second": 176.47860999029368, "predicted_n": 25, "predicted_ms": 428.709, "predicted_per_token_ms": 17.14836, "predicted_per_second": 58.31461434212951}}}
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
        meta: {"recorded": "2026-12-26T09:00:21.300Z", "elapsed": 0.673, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275621, "id": "chatcmpl-g7rAcUFH0rbdFQU11g4TVKDwsL4CV64g", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 227.384, "prompt_per_token_ms": 5.167818181818181, "prompt_per_second": 193.50525982478982, "predicted_n": 26, "predicted_ms": 435.347, "predicted_per_token_ms": 16.744115384615384, "predicted_per_second": 59.72247425616806}}}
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
        meta: {"recorded": "2026-12-26T09:00:22.010Z", "elapsed": 0.769, "key": "7e9dc5b8ef23a81cc850034543d0a827b638850e30df73b5bfe390260e84e751", "key_version": 2, "parent": "7e9dc5b8", "noise": {"created": 1798275622, "id": "chatcmpl-lipX7LHjUS0zYkHmzGOi8fnYJVPFAYMm", "timings": {"cache_n": 0, "prompt_n": 44, "prompt_ms": 216.336, "prompt_per_token_ms": 4.916727272727273, "prompt_per_second": 203.38732342282375, "predicted_n": 28, "predicted_ms": 541.906, "predicted_per_token_ms": 19.353785714285713, "predicted_per_second": 51.66947773230044}}}
end: true
