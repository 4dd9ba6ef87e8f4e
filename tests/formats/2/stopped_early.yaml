llmcassette: 2
tests:
  test_sample.py::test_sample:
    stopped_early: The test stopped early (AssertionError) after 1 call, so later calls may be missing.
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:39457/v1/chat/completions
          json:
            model: gpt-4o-2024-08-06
            messages:
              - role: user
                content: Hello
        response:
          status: 200
          headers: {"content-type": "application/json"}
          json:
            id: $id
            object: chat.completion
            created: $created
            model: gpt-4o-2024-08-06
            choices:
              - index: 0
                message:
                  role: assistant
                  content: Paid for.
                finish_reason: stop
            usage: {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
            system_fingerprint: fp_1
        meta: {"recorded": "2026-12-26T10:00:58.872Z", "elapsed": 0.001, "key": "e3bdbe04268f1534c218bc009beee9a7ab5445b289bdbc6d2c445b99ebde6a34", "key_version": 2, "noise": {"id": "chatcmpl-48985295623fc0879ebb6af3", "created": 1798279258}}
end: true
