// For each line of HOST and SSLMODE on its input, logs in to PostgreSQL once, with pg.
const { Client } = require("pg");

require("readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const [host, mode] = line.split(" ");
  const client = new Client({ host, ssl: mode === "require" && { rejectUnauthorized: false } });
  try {
    await client.connect();
    await client.query("select 1");
    await client.end();
    console.log("pg ends well");
  } catch (error) {
    console.log(`pg ends badly: ${line}: ${error}`);
  }
});
