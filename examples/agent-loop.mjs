// An agent's loop in a staged session. Run it in a copy of examples/shop, which it repairs.
import { relative } from "node:path";
import { createInterface } from "node:readline";

import { Session } from "pinfold";

const session = await Session.start({ workspace: ".", dry_run: true, toolchains: true });

async function startServer() {
  const server = session.spawn(["sh", "-c", "npm run dev 2>&1"]);
  for await (const line of createInterface({ input: server.stdout })) {
    if (line === "listening") return server.stdout.destroy(); // the rest of its log is dropped
  }
  throw new Error(`the server did not start: ${(await server.result).status}`);
}

async function check(step) {
  const { status } = await session.run(["npm", "test"], { timeout: "2m" });
  const page = await fetch(`http://127.0.0.1:${port}/`, { headers: { connection: "close" } });
  console.log(`${step}: the tests are ${status}, and the page says "${await page.text()}"`);
  return status === "ok";
}

const port = await session.publish(3000);
await startServer();
await check("at first");

const start = await session.snapshot();
for (const edit of ["item.price + item.count", "item.price * item.count"]) {
  const source = (await session.readFile("cart.js")).toString();
  await session.writeFile("cart.js", source.replace("item.price", edit));
  if (await check(edit)) break;
  await session.restore(start); // kills the server; the port stays published
  await startServer();
}

for (const { change, path } of await session.changes()) console.log(change, relative(".", path));
console.log("applied", (await session.apply()).applied.length);
await session.close();
