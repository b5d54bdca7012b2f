// See download.sh.
import http from "node:http";
import https from "node:https";

const [rounds, width, timeout] = process.argv.slice(2).map(Number);
const client = process.env.URL.startsWith("https") ? https : http;

function download() {
  return new Promise((resolve, reject) => {
    const request = client.get(process.env.URL, { timeout: timeout * 1000 }, (response) => {
      const pieces = [];
      response.on("data", (piece) => pieces.push(piece));
      response.on("end", () => resolve(Buffer.concat(pieces)));
      response.on("error", reject);
    });
    request.on("timeout", () => reject(new Error("timed out")));
    request.on("error", reject);
  });
}

try {
  for (let round = 0; round < rounds; round++)
    process.stdout.write(Buffer.concat(await Promise.all(Array.from({ length: width }, download))));
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
