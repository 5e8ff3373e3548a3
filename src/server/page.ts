import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { FatalError } from "../core/errors.js";
import { packageFolder } from "../system/paths.js";

const ICON =
  "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'><rect width='16' height='16' rx='4' fill='#3562d9'/>" +
  "<path d='M3 11.5l3-3 2.5 1.5L13 4.5' fill='none' stroke='white' stroke-width='1.8'/></svg>";

/** The built app. */
export function readApp(): { script: string; style: string } {
  const read = (name: string): string => {
    const path = join(packageFolder, "dist", "viewer", name);
    if (!existsSync(path)) throw new FatalError(`The viewer is not built: ${path} is missing. Run \`npm run build\`.`);
    return readFileSync(path, "utf8");
  };
  return { script: read("app.js"), style: read("app.css") };
}

/** Nothing runs or loads but the app itself. */
export const contentPolicy = (sources: { script: string; style: string; connect: string }): string =>
  `default-src 'none'; script-src ${sources.script}; style-src ${sources.style}; connect-src ${sources.connect}; ` +
  "img-src data:; base-uri 'none'; form-action 'none'";

export const pageHtml = (head: string, body: string): string => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>rollgym</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
${head}
</head>
<body>
<div id="app"></div>
<noscript>This page needs JavaScript.</noscript>
${body}
</body>
</html>
`;
