import assert from "node:assert/strict";
import test from "node:test";

import { answers } from "./app.mjs";

test("both SDKs answer", async () => {
  assert.deepEqual(await answers(), ["Answer 1.", "Answer 2.", "Answer 3.", "Answer 4."]);
});
