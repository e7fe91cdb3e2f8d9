// Serves oidc-provider to the tests: node provider.mjs MODULE PORT
// Each request brings its issuer's settings in a header, so one process plays many issuers.
import { createServer } from "node:http";
import { argv } from "node:process";

/** @type {typeof import("oidc-provider")} */
const { default: Provider } = await import(argv[2]);

/** @type {Map<string, import("node:http").RequestListener>} */
const issuers = new Map();

createServer((request, response) => {
  const key = request.headers["x-lab-settings"];
  if (typeof key !== "string") return response.end();
  if (!issuers.has(key)) {
    const { issuer, settings } = JSON.parse(key);
    const provider = new Provider(issuer, settings);
    provider.proxy = true;
    issuers.set(key, provider.callback());
  }
  issuers.get(key)?.(request, response);
}).listen(Number(argv[3]), "127.0.0.1");
