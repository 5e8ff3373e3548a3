// An MCP server on standard input and output.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const stock = new Map(Object.entries({ bolts: 120, hinges: 0, washers: 37 }));
const server = new McpServer({ name: "warehouse", version: "1.0.0" });

server.registerTool(
  "count_stock",
  { description: "How many of a part are in the warehouse.", inputSchema: { part: z.string() } },
  ({ part }) => {
    if (!stock.has(part)) throw new Error(`The parts are ${[...stock.keys()].join(", ")}.`);
    return { content: [{ type: "text", text: String(stock.get(part)) }] };
  },
);

await server.connect(new StdioServerTransport());
