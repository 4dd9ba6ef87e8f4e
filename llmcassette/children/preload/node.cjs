// Runs at the start of a covered Node child. Each request that may be the cassette's goes to the parent's server,
// with a header that says how it would have been sent. Everything else is left alone. The Python preload does the same.
//
// A connection is judged by the bytes that are written to it, whichever library writes them. On replay there may be
// nothing to connect to, so where a request is known ahead of its connection, that goes to the parent from the start.
"use strict";

const childProcess = require("node:child_process");
const diagnostics = require("node:diagnostics_channel");
const fs = require("node:fs");
const http = require("node:http");
const net = require("node:net");
const { unescape } = require("node:querystring");
const threads = require("node:worker_threads");

const SETTINGS = "LLMCASSETTE_CHILD";
const REQUEST_LINE = /^([A-Z]+) (\S+) HTTP\/1\.[01]\r\n/;
const LOOPBACK = /^(localhost|127\.[\d.]+|::1)$/;
const REFUSED = Buffer.from("llmcassette-connection-refused\r\n\r\n"); // the parent's answer, if it could not connect
const STATE = Symbol("llmcassette");

const settings = JSON.parse(process.env[SETTINGS] ?? "null");
const { connect, _writeGeneric: write } = net.Socket.prototype;
const expected = new Set(); // the addresses that a request for the parent has been made to

const addressOf = (host, port) => (net.isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`).toLowerCase();
const addressIn = (url) => `${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`;
const takesAll = () => fs.existsSync(settings.takes_all);
const isCassettesHost = (address) => new RegExp(settings.hosts).test(address);

function isForParent(address, method, target, isUpgrade) {
  if (method === "CONNECT") return takesAll() || isCassettesHost(target);
  const isForProxy = /^https?:/.test(target) && URL.canParse(target);
  if (takesAll() || isCassettesHost(isForProxy ? addressIn(new URL(target)) : address)) return true;
  return (method === "POST" || Boolean(isUpgrade)) && new RegExp(settings.paths).test(unescape(target));
}

function expect(address, ...request) {
  if (isForParent(address, ...request)) expected.add(address);
}

function watchRequests() {
  // Every copy of undici announces its requests, a bundled one too.
  diagnostics.subscribe("undici:request:create", ({ request }) => {
    if (request.origin) expect(addressIn(new URL(request.origin)), request.method, request.path, request.upgrade);
  });
  const expectOf = (request, address) => expect(address, request.method, request.path, request.getHeader("upgrade"));
  const { addRequest } = http.Agent.prototype;
  http.Agent.prototype.addRequest = function (request, options, ...rest) {
    expectOf(request, addressOf(options.host, options.port));
    return addRequest.call(this, request, options, ...rest);
  };
  // A request with no agent connects right after it has been given this header.
  const { setHeader } = http.OutgoingMessage.prototype;
  http.ClientRequest.prototype.setHeader = function (name, value) {
    if (name === "Host" && !this.agent) {
      expectOf(this, /:\d+$/.test(value) ? value : `${value}:${this.protocol === "https:" ? 443 : 80}`);
    }
    return setHeader.call(this, name, value);
  };
}

function watchConnections() {
  net.Socket.prototype.connect = function (...args) {
    const [options, listener] = Array.isArray(args[0]) ? args[0] : net._normalizeArgs(args);
    if (!options.port || options.path) return connect.apply(this, args);
    const host = options.host ?? "localhost";
    const address = addressOf(host, options.port);
    // The parent refuses HTTP/2, so that it cannot go live.
    const isHttp2 = Array.isArray(options.ALPNProtocols) && options.ALPNProtocols.includes("h2");
    const isRefused = isHttp2 && !LOOPBACK.test(host) && takesAll();
    const isTaken = isRefused || expected.has(address) || isCassettesHost(address);
    const passage = { origin: `${this.encrypted ? "https" : "http"}://${address}`, ...trustIn(options) };
    this[STATE] = { address, passage, isWithParent: isTaken };
    if (!isTaken) return connect.apply(this, args);
    // These are the copy that `tls.connect` has made. The parent checks the real server's certificate.
    if (this.encrypted) options.rejectUnauthorized = false;
    return connect.call(this, { ...options, host: "127.0.0.1", port: settings.port, family: 4 }, listener);
  };
}

function trustIn({ ca, rejectUnauthorized }) {
  return { is_unverified: rejectUnauthorized === false, root_text: [ca ?? []].flat().join("\n").slice(0, 30_000) };
}

function watchBytes() {
  net.Socket.prototype._writeGeneric = function (isList, data, encoding, done) {
    // TLS takes a tunnel's socket away from this code, so what is sent inside it is judged by itself.
    const state = (this[STATE] ??= insideTunnel(this._parent?.[STATE], "https"));
    const pieces = isList ? data : [{ chunk: data, encoding }];
    const bytes = () => Buffer.concat(pieces.map(({ chunk, encoding }) => Buffer.from(chunk, encoding)));
    if (state?.detour) return void state.detour.write(bytes(), done);
    const head = state && !this.connecting && !state.hasSentPassage && headIn(pieces[0].chunk);
    if (!head) return write.call(this, isList, data, encoding, done);
    if (head.method === "CONNECT") state.tunnel = head;
    else if (state.tunnel && !state.isWithParent) Object.assign(state, insideTunnel(state, "http"), { tunnel: null });
    if (state.isWithParent) {
      if (state.tunnel) trustParent();
      watchForRefusal(this, state);
      return write.call(this, false, withPassage(bytes(), head, state), "buffer", done);
    }
    if (state.tunnel || !isForParent(state.address, head.method, head.target, head.isUpgrade)) {
      return write.call(this, isList, data, encoding, done);
    }
    if (this.encrypted && !this._secureEstablished) {
      // A detour would leave the real server in the middle of its handshake.
      return void this.once("secure", () => this.destroyed || this._writeGeneric(isList, data, encoding, done));
    }
    watchForRefusal(this, state);
    state.detour = detour(this);
    state.detour.write(withPassage(bytes(), head, state), done);
  };
}

function headIn(chunk) {
  const text = typeof chunk === "string" ? chunk : chunk.toString("latin1", 0, 8192);
  const [, method, target] = REQUEST_LINE.exec(text) ?? [];
  if (!method) return null;
  const login = /\nproxy-authorization: *(.*)/i.exec(text)?.[1];
  return { method, target, login, isUpgrade: /\nupgrade:/i.test(text) };
}

function insideTunnel(outer, scheme) {
  if (!outer?.tunnel) return null;
  const { target, login } = outer.tunnel;
  const passage = { origin: `${scheme}://${target}`, proxy: outer.passage.origin, login, is_tunnelled: true };
  return { address: target, passage };
}

// The parent remembers it for the rest of the connection.
function withPassage(bytes, head, state) {
  state.hasSentPassage = true;
  const passage = head.target.startsWith("/") ? state.passage : { ...state.passage, proxy: state.passage.origin };
  const at = bytes.indexOf("\r\n") + 2;
  const header = Buffer.from(`Proxy-Llmcassette: ${JSON.stringify(passage)}\r\n`);
  return Buffer.concat([bytes.subarray(0, at), header, bytes.subarray(at)]);
}

function watchForRefusal(socket, { address }) {
  const { push } = socket;
  socket.push = (data, ...rest) => {
    if (!(data?.length === REFUSED.length && REFUSED.equals(data))) return push.call(socket, data, ...rest);
    const error = new Error(`connect ECONNREFUSED ${address}`);
    socket.destroy(Object.assign(error, { code: "ECONNREFUSED", syscall: "connect" }));
    return false;
  };
}

// From now on the socket only stands for a connection to the parent.
function detour(socket) {
  const toParent = connect.call(new net.Socket(), { host: "127.0.0.1", port: settings.port, noDelay: true });
  socket._handle.readStop();
  socket._read = () => toParent.resume();
  socket._final = (done) => toParent.end(done);
  socket.ref = () => (toParent.ref(), socket);
  socket.unref = () => (toParent.unref(), socket);
  socket.on("close", () => toParent.destroy());
  toParent.on("data", (data) => socket.push(data) || toParent.pause());
  toParent.on("end", () => socket.push(null));
  toParent.on("error", (error) => socket.destroy(error));
  return toParent;
}

// NODE_EXTRA_CA_CERTS would do this too, but it slows the start of every child.
function trustParent() {
  const tls = require("node:tls");
  const { createSecureContext } = tls;
  if (createSecureContext[STATE]) return;
  tls.createSecureContext = (options) => {
    const made = createSecureContext(options);
    if (fs.existsSync(settings.authority)) made.context.addCACert(fs.readFileSync(settings.authority));
    return made;
  };
  tls.createSecureContext[STATE] = true;
}

// A grandchild gets the variables too, even if it is given an environment of its own.
function covered(given) {
  const bySystemName = (name) => (process.platform === "win32" ? name.toUpperCase() : name); // there `Path` is `PATH`
  const env = Object.fromEntries(Object.entries(given).map(([name, value]) => [bySystemName(name), value]));
  for (const [name, [prefix, separator]] of Object.entries(settings.prefixes)) {
    if (!env[name]?.includes(prefix)) env[name] = [prefix, env[name]].filter(Boolean).join(separator);
  }
  if (env.PATH?.includes(process.env.PATH) && !env.PATH.includes(settings.launcher)) {
    env.PATH = settings.launcher + env.PATH;
  }
  const theirs = { ...settings.theirs };
  for (const [name, value] of Object.entries(settings.ours)) {
    if ((env[name] ?? value) !== value) theirs[name] = env[name];
    // The parent does not know a base URL that this process has set, and so cannot stand in for it.
    if (!settings.base_urls.includes(name) || theirs[name] === settings.theirs[name]) env[name] = value;
  }
  return { ...settings.keys, ...env, [SETTINGS]: JSON.stringify({ ...settings, theirs }) };
}

function coverGrandchildren() {
  const { spawn } = childProcess.ChildProcess.prototype;
  childProcess.ChildProcess.prototype.spawn = function (options) {
    const given = Object.fromEntries((options.envPairs ?? []).map((pair) => pair.split(/=(.*)/s, 2)));
    options.envPairs = Object.entries(covered(given)).map((pair) => pair.join("="));
    return spawn.call(this, options);
  };
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    const original = childProcess[name];
    childProcess[name] = (command, ...rest) => {
      const options = rest.find((one) => one && !Array.isArray(one)) ?? {};
      return original(command, ...rest.filter(Array.isArray), { ...options, env: covered(options.env ?? process.env) });
    };
  }
  // A thread that is given an environment takes its NODE_OPTIONS from there.
  threads.Worker = class Worker extends threads.Worker {
    constructor(file, options) {
      const hasOwn = options?.env && typeof options.env === "object";
      super(file, hasOwn ? { ...options, env: covered(options.env) } : options);
    }
  };
}

function restoreEnvironment() {
  if (process.env.PATH) process.env.PATH = process.env.PATH.replace(settings.launcher, "");
  for (const [name, value] of Object.entries(settings.ours)) {
    if (process.env[name] !== value) continue;
    if (name in settings.theirs) process.env[name] = settings.theirs[name];
    else delete process.env[name];
  }
}

if (settings) {
  restoreEnvironment();
  watchRequests();
  watchConnections();
  watchBytes();
  coverGrandchildren();
  require("node:module").syncBuiltinESMExports();
}
