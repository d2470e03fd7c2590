// Needs `npm run dev`.
import assert from "node:assert/strict";
import { test } from "node:test";

test("the page counts every piece", async () => {
  assert.equal(await (await fetch("http://127.0.0.1:3000/")).text(), "Total: 21");
});
