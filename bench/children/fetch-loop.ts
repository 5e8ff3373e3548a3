// The floor for an eval runner: it sends the requests and reads the replies, and saves nothing.
const [url, count, concurrency] = process.argv.slice(2);
const started = performance.now();
let next = 0;

async function send(): Promise<void> {
  while (next < Number(count)) {
    const messages = [{ role: "user", content: `Question ${next++}: what is six times seven?` }];
    const body = JSON.stringify({ model: "instant", messages });
    const headers = { "content-type": "application/json", authorization: "Bearer none" };
    await (await fetch(`${url}/v1/chat/completions`, { method: "POST", headers, body })).json();
  }
}

await Promise.all(Array.from({ length: Number(concurrency) }, send));
// Its own clock leaves out the start-up, which for a TypeScript file is not bare.
console.log((performance.now() - started) / 1000);
