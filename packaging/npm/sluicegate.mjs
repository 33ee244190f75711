#!/usr/bin/env node
// Runs the binary from whichever platform's package npm installed.

import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants } from "node:os";

/** @returns {string} */
function binary() {
  const name = `sluicegate-${process.platform}-${process.arch}`;
  const file = process.platform === "win32" ? "sluicegate.exe" : "sluicegate";
  try {
    return createRequire(import.meta.url).resolve(`${name}/${file}`);
  } catch {
    console.error(`error: ${name} is missing. This platform has no binary, or npm skipped optional dependencies.`);
    process.exit(1);
  }
}

const child = spawn(binary(), process.argv.slice(2), { stdio: "inherit" });

// A client stops its server by signalling this process. Windows tells the whole console itself.
for (const signal of /** @type {const} */ (["SIGHUP", "SIGINT", "SIGTERM"])) {
  process.on(signal, () => process.platform === "win32" || child.kill(signal));
}
child.on("error", (error) => {
  console.error(`error: cannot start sluicegate: ${error.message}`);
  process.exit(1);
});
child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
