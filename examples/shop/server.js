// A development server: it loads cart.js anew for each request.
import { createServer } from "node:http";

let requests = 0;

createServer(async (_request, response) => {
  const { CART, total } = await import(`./cart.js?${++requests}`);
  response.end(`Total: ${total(CART)}`);
}).listen(3000, "127.0.0.1", () => console.log("listening"));
