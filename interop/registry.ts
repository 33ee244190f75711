// An npm registry on loopback, which serves the packages installed beside it: `node registry.ts PORT`.

import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

const port = Number(process.argv[2]);
const folders = Object.keys(JSON.parse(readFileSync("package-lock.json", "utf8")).packages);

function describe(name: string): object {
  const versions: Record<string, object> = {};
  for (const folder of folders.filter((it) => it.endsWith(`node_modules/${name}`))) {
    const manifest = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
    versions[manifest.version] = { ...manifest, dist: { tarball: `http://127.0.0.1:${port}/${folder}.tgz` } };
  }
  return { name, versions, "dist-tags": { latest: Object.keys(versions).at(-1) } };
}

createServer((request, response) => {
  const path = decodeURIComponent(request.url ?? "").slice(1);
  const folder = folders.find((it) => path === `${it}.tgz`);
  if (folder) spawn("tar", ["-cC", folder, "--exclude=./node_modules", "."]).stdout.pipe(response);
  else response.setHeader("content-type", "application/json").end(JSON.stringify(describe(path)));
}).listen(port, "127.0.0.1");
