llmcassette: 3
tests:
  tests/Shop/test_a.py::TestFiles::test_payload:
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:37725/v1/chat/completions
          json:
            model: gpt-4o-2024-08-06
            messages:
              - role: user
                content: {"$blob": "data:text/plain;base64,base64(3dfa586c94de71bd82a35b5f7c7866cc.gz)"}
        response:
          status: 200
          headers: {"content-type": "application/json"}
          json:
            model: gpt-4o-2024-08-06
            choices:
              - index: 0
                message:
                  role: assistant
                  content: "Schön → 雪\r\n\
                    so"
                finish_reason: stop
        meta: {"recorded": "2026-12-31T03:03:35.988Z", "elapsed": 0.001, "key": "ef13dd4a7226ccf1f77af277a37870125c2d2e68873af54f6667401611b4c380", "key_version": 3}
  tests/Shop/test_a.py::TestFiles::test_temp_path:
    mask: ["tmp_path"]
    calls:
      - request:
          method: POST
          url: http://127.0.0.1:37725/v1/chat/completions
          json:
            model: gpt-4o-2024-08-06
            messages:
              - role: user
                content: Read /tmp/pytest-of-me/pytest-10660/test_temp_path0/notes/a.txt, or '/tmp/pytest-of-me/pytest-10660/test_temp_path0/notes/a.txt'
        response:
          status: 200
          headers: {"content-type": "application/json"}
          json:
            model: gpt-4o-2024-08-06
            choices:
              - index: 0
                message:
                  role: assistant
                  content: "Schön → 雪\r\n\
                    so"
                finish_reason: stop
        meta: {"recorded": "2026-12-31T03:03:35.984Z", "elapsed": 0.001, "key": "f29156d84d97ab85e030fb55005f5572a6a828d1cc9be893d88e35ebbe24e112", "key_version": 3}
end: true
