// Answers /NAME with the address of NAME, or with the lookup's error.
import { lookup } from "node:dns";
import { createServer } from "node:http";

createServer((request, response) =>
  lookup(request.url.slice(1), (error, address) => response.end(error ? error.code : address)),
).listen(8000, "127.0.0.1");
