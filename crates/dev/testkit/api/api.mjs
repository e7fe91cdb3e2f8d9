// An HTTPS service that wants a short-lived token: a little of GitHub, npm and PyPI, real git, and
// streams. It issues its tokens as Vault's AppRole does.
// Arguments: the port, a token's life in seconds, and the git program.

import { Buffer, atob } from "node:buffer";
import { spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:https";
import { argv } from "node:process";
import { finished } from "node:stream/promises";
import { setTimeout } from "node:timers";
import { URL } from "node:url";

/** @typedef {import("node:http").IncomingMessage} Request */
/** @typedef {import("node:http").ServerResponse} Reply */

const [port, life, git] = argv.slice(2);

/** @type {Map<string, number>} When each token ends. */
const tokens = new Map();

/** @type {{ host: string, path: string, token: string, accepted: boolean }[]} */
const log = [];

/** Logs a request, and says whether its token is valid. @param {Request} request */
function accepts(request) {
  const [scheme, value = ""] = (request.headers.authorization ?? "").split(" ");
  const token = scheme === "Basic" ? atob(value).split(":")[1] : value;
  const accepted = (tokens.get(token) ?? 0) > Date.now();
  log.push({ host: request.headers.host ?? "", path: request.url ?? "", token, accepted });
  return accepted;
}

/** @param {Reply} reply @param {unknown} body */
function json(reply, body, status = 200) {
  reply.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

/** What needs no token. @type {Record<string, () => unknown>} */
const open = {
  "/v1/auth/approle/login": () => {
    const token = `token-${randomBytes(16).toString("hex")}`;
    tokens.set(token, Date.now() + Number(life) * 1000);
    const auth = { client_token: token, accessor: "a", lease_duration: Number(life), num_uses: 0 };
    return { auth: { ...auth, renewable: false, token_type: "service" } };
  },
  "/v1/auth/token/lookup-self": () => ({ data: { ttl: Number(life), renewable: false, num_uses: 0 } }),
  "/lab/state": () => ({ log, tokens: [...tokens.keys()] }),
  "/lab/end-tokens": () => [...tokens.keys()].map((token) => tokens.set(token, 0).size),
};

/** Runs git's own CGI program. @param {Request} request @param {Reply} reply @param {URL} url */
function serveGit(request, reply, url) {
  const env = {
    GIT_PROJECT_ROOT: "files",
    GIT_HTTP_EXPORT_ALL: "1",
    GIT_PROTOCOL: String(request.headers["git-protocol"] ?? ""),
    HTTP_CONTENT_ENCODING: request.headers["content-encoding"] ?? "",
    CONTENT_TYPE: request.headers["content-type"] ?? "",
    PATH_INFO: url.pathname,
    QUERY_STRING: url.search.slice(1),
    REMOTE_USER: "someone",
    REQUEST_METHOD: request.method,
  };
  const backend = spawn(git, ["http-backend"], { env, stdio: ["pipe", "pipe", "inherit"] });
  request.pipe(backend.stdin);
  let head = Buffer.alloc(0);
  backend.stdout.on("data", function readHead(/** @type {Buffer} */ chunk) {
    head = Buffer.concat([head, chunk]);
    const end = head.indexOf("\r\n\r\n");
    if (end < 0) return;
    const type = /Content-Type: (.*)/.exec(head.subarray(0, end).toString())?.[1] ?? "";
    reply.writeHead(200, { "content-type": type }).write(head.subarray(end + 4));
    backend.stdout.off("data", readHead).pipe(reply);
  });
}

/** @param {Request} request @param {Reply} reply */
async function answer(request, reply) {
  const url = new URL(request.url ?? "", "https://api.test");
  const path = decodeURIComponent(url.pathname);
  if (url.search === "?late") await finished(request.resume());
  if (open[path]) return json(reply, open[path]());
  if (path === "/v1/auth/token/revoke-self") {
    tokens.set(String(request.headers["x-vault-token"]), 0);
    return reply.writeHead(204).end();
  }
  const isForbidden = path === "/never" || "x-reject" in request.headers || (path === "/read-only" && request.method !== "GET");
  if (!accepts(request) || isForbidden) {
    reply.setHeader("www-authenticate", 'Basic realm="api"');
    return json(reply, { message: "Bad credentials" }, 401);
  }
  if (path.includes(".git/")) return serveGit(request, reply, url);
  if (path === "/echo") return request.pipe(reply);
  if (path === "/digest") {
    const hash = createHash("sha256");
    for await (const chunk of request) hash.update(chunk);
    return reply.end(`${hash.digest("hex")}\n`);
  }
  const file = [`files${path}.json`, `files${path}index.html`].find(existsSync);
  const type = file?.endsWith(".json") ? "application/json" : "text/html";
  if (!file && !existsSync(`files${path}`)) return json(reply, { message: "Not Found" }, 404);
  reply.writeHead(200, { "content-type": file ? type : "application/octet-stream" });
  reply.end(readFileSync(file ?? `files${path}`));
}

const tls = { key: readFileSync("key.pem"), cert: readFileSync("cert.pem") };
const server = createServer(tls, answer).listen(Number(port), "127.0.0.1");

// A WebSocket that answers each short message with that message and the request's token.
server.on("upgrade", (request, socket) => {
  socket.on("error", () => {});
  if (!accepts(request)) return socket.end("HTTP/1.1 401 -\r\nContent-Length: 0\r\n\r\n");
  const key = `${request.headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
  const proof = createHash("sha1").update(key).digest("base64");
  socket.write("HTTP/1.1 101 -\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n");
  socket.write(`Sec-WebSocket-Accept: ${proof}\r\n\r\n`);
  socket.on("data", (/** @type {Buffer} */ frame) => {
    if (frame[0] !== 0x81) return socket.end(Buffer.from([0x88, 0]));
    const message = frame.subarray(6).map((byte, index) => byte ^ frame[2 + (index % 4)]);
    const text = Buffer.from(`${request.headers.authorization} ${message}`);
    // The reply comes in two pieces, and the first has all of the token but one byte.
    const cut = text.length - message.length - 2;
    socket.write(Buffer.concat([Buffer.from([0x81, text.length]), text.subarray(0, cut)]));
    setTimeout(() => socket.write(text.subarray(cut)), 20);
  });
});
