llmcassette: 3
tests:
  tests/functions/test_frozen_sample.py::test_the_frozen_sample_replays:
    calls:
      - request: {"method": "CALL", "url": "python:stock", "json": {"sku": "A1", "on": {"(date)": "2024-03-01"}}}
        response: {"status": 200, "json": {"returned": {"left": 3, "since": "2024-03-01"}, "type": "Stock"}}
        meta: {"recorded": "2026-12-31T04:10:27.531Z", "elapsed": 0.001, "key": "7b2d8de16789077551ee92804d99f91ad60dff13ce6e6877b6cf53b432aa5bd1", "key_version": 3}
      - request: {"method": "CALL", "url": "python:lookup", "json": {"key": "__REDACTED_1__", "(digest)": "9bf6b6168528"}}
        response:
          status: 200
          json:
            returned: {"at": "2024-03-01T12:00:00+00:00", "pair": [1, {"$base64": "/w=="}], "price": "1.50", "tags": ["new"]}
            types: {"at": "datetime", "pair": "tuple", "price": "Decimal", "tags": "set"}
        meta: {"recorded": "2026-12-31T04:10:27.576Z", "elapsed": 0.001, "key": "b5b10574e7a3bf522d0b9a14369e7e92a7094b004070bfdc404224be7e04b01f", "key_version": 3}
      - request: {"method": "CALL", "url": "python:sell", "json": {"sku": "B2"}}
        response: {"status": 500, "json": {"raised": "KeyError", "message": "'B2'", "args": ["B2"]}}
        meta: {"recorded": "2026-12-31T04:10:27.591Z", "elapsed": 0.001, "key": "e2809403d3f8a9ac0966d175e1cbdb35795b2eaf92ba2ef73e939357660fb995", "key_version": 3}
      - request: {"method": "CALL", "url": "python:Shelf.label", "json": {}}
        response: {"status": 200, "json": {"returned": "LOW"}}
        meta: {"recorded": "2026-12-31T04:10:27.606Z", "elapsed": 0.001, "key": "59e82c813becc73aff32cb31ffa27c474296f4b4658aa458f2c974cf9fa044be", "key_version": 3}
      - request: {"method": "CALL", "url": "python:Shelf.label", "json": {}}
        response:
          status: 200
          json: {"returned": "TOP", "object": 2, "objects": {"1": {"name": "eebc"}, "2": {"name": "b661"}}}
        meta: {"recorded": "2026-12-31T04:10:27.608Z", "elapsed": 0.001, "key": "59e82c813becc73aff32cb31ffa27c474296f4b4658aa458f2c974cf9fa044be", "key_version": 3}
end: true
