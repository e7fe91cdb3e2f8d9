// What the two steps need of the runner. @actions/core would have to be bundled and committed.
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import process from "node:process";

/** @typedef {Record<string, string>} Variables */

/**
 * @param {string} name
 * @returns {string}
 */
export function input(name) {
  return (process.env[`INPUT_${name.toUpperCase()}`] ?? "").trim();
}

/**
 * Hands values to later steps, or to this action's post step.
 * @param {"GITHUB_ENV" | "GITHUB_STATE"} file
 * @param {Variables} values
 * @returns {void}
 */
export function append(file, values) {
  const path = process.env[file];
  if (!path) throw new Error(`${file} is not set: run this as a step of GitHub Actions`);
  const end = randomUUID();
  const lines = Object.entries(values).map(([name, value]) => `${name}<<${end}\n${value}\n${end}\n`);
  appendFileSync(path, lines.join(""));
}

/**
 * Runs freshcred with no shell. Its stdout goes straight to the runner, which reads the masks.
 * @param {string[]} args
 * @param {Variables} variables
 * @returns {void}
 */
export function freshcred(args, variables) {
  const env = { ...process.env, ...variables };
  const { error, status, signal } = spawnSync("freshcred", args, { env, stdio: "inherit" });
  if (error) throw new Error(`cannot run freshcred (${error.message}): install it in an earlier step`);
  if (status !== 0) throw new Error(`freshcred ${args[0]} failed (${signal ?? status}): see the log`);
}

/**
 * Runs a step, and shows its failure as an annotation.
 * @param {() => void} work
 * @returns {void}
 */
export function step(work) {
  try {
    work();
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    process.stdout.write(`::error::${message.replace(/[%\r\n]/g, encodeURIComponent)}\n`);
    process.exitCode = 1;
  }
}
