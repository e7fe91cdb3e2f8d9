// Revokes everything in the scope that the main step made, whatever later steps have exported.
import { env } from "node:process";

import { freshcred, step } from "./runner.mjs";

step(() => {
  if (!env.STATE_place) return;
  /** @type {import("./runner.mjs").Variables} */
  const place = JSON.parse(env.STATE_place);
  // The job is over, so `--force` also revokes what an `exec` that is still running uses.
  freshcred(["revoke", "--all", "--force"], { FRESHCRED_CONFIG: "", FRESHCRED_CACHE_DIR: "", ...place });
});
