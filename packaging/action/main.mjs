// Exports the sets from a scope that belongs to this step alone.
import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { env } from "node:process";

import { append, freshcred, input, step } from "./runner.mjs";

step(() => {
  const sets = input("sets").split("\n").map((name) => name.trim()).filter(Boolean);
  if (sets.length === 0) throw new Error("the input `sets` is empty: name an env set of the config");

  /** @type {import("./runner.mjs").Variables} */
  const place = { FRESHCRED_SCOPE: `job-${randomUUID()}` };
  const paths = {
    FRESHCRED_CONFIG: input("config") || env.FRESHCRED_CONFIG,
    FRESHCRED_CACHE_DIR: env.FRESHCRED_CACHE_DIR,
  };
  for (const [name, path] of Object.entries(paths)) {
    // Later steps may run in other folders. freshcred expands `~` itself.
    if (path) place[name] = path.startsWith("~") ? path : resolve(path);
  }
  // Before anything is minted, so that a failure half way is revoked too.
  append("GITHUB_STATE", { place: JSON.stringify(place) });
  append("GITHUB_ENV", place);

  const minTtl = input("min-ttl") ? [`--min-ttl=${input("min-ttl")}`] : [];
  freshcred(["env", "--format=github", ...minTtl, "--", ...sets], place);
});
