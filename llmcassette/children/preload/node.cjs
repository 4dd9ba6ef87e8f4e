// Runs at the start of a covered Node child. Node's own clients ignore the proxy variables, so they are made to
// connect to the parent's server in place of the real one. The request itself still says where it was meant to go.
"use strict";

const childProcess = require("node:child_process");
const net = require("node:net");

const SETTINGS = "LLMCASSETTE_CHILD";
const HTTP_1 = /undici|node:_http_agent|node:https:|new ClientRequest/;
const HTTP_2 = /node:internal\/http2/;
const LOOPBACK = /^(localhost|127\.[\d.]+|::1)$/;

const text = process.env[SETTINGS];
const settings = JSON.parse(text ?? "{}");

// A database's driver connects in the same way, so only the callers tell that a socket is for HTTP.
function isForHttp(options) {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 6;
  const callers = String(new Error().stack);
  Error.stackTraceLimit = stackTraceLimit;
  if (HTTP_2.test(callers)) return !LOOPBACK.test(options.host); // the parent refuses it, so that it cannot go live
  return HTTP_1.test(callers) || (Array.isArray(options.ALPNProtocols) && options.ALPNProtocols.includes("http/1.1"));
}

function redirectSockets() {
  const { connect } = net.Socket.prototype;
  net.Socket.prototype.connect = function (...args) {
    const [options, listener] = Array.isArray(args[0]) ? args[0] : args; // `net.connect` passes them as one
    if (!options?.port || options.path || !isForHttp(options)) return connect.apply(this, args);
    return connect.call(this, { ...options, host: "127.0.0.1", port: settings.port, family: 4 }, listener);
  };
}

// A grandchild gets the variables too, even if it is given an environment of its own.
function covered(given) {
  const env = { [SETTINGS]: text, ...settings.defaults, ...given, ...settings.forced };
  for (const [name, [prefix, separator]] of Object.entries(settings.prefixes)) {
    if (!env[name]?.includes(prefix)) env[name] = [prefix, env[name]].filter(Boolean).join(separator);
  }
  return env;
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
}

if (text) {
  for (const name of settings.hidden ?? []) {
    if (process.env[name] === settings.defaults[name]) delete process.env[name];
  }
  redirectSockets();
  coverGrandchildren();
  require("node:module").syncBuiltinESMExports();
}
