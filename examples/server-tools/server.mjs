// A tool server as reinforcement fine-tuning expects one. Start it with: node server.mjs [port]
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const stock = new Map(Object.entries({ bolts: 120, hinges: 0, washers: 37 }));

const server = createServer(async (request, response) => {
  const reply = (status, body) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  try {
    const { id, call_id, arguments: input } = await json(request);
    const { part } = JSON.parse(input);
    if (!stock.has(part)) return reply(400, { error: `The parts are ${[...stock.keys()].join(", ")}.` });
    reply(200, { type: "function_call_output", id, call_id, output: String(stock.get(part)) });
  } catch {
    reply(400, { error: "The body is not a function call." });
  }
});

server.listen(Number(process.argv[2] ?? 8787), "127.0.0.1", () => {
  console.log(`http://127.0.0.1:${server.address().port}`);
});
