// A relay in front of a real Redis, for what no server does on request.

const { createHash } = require('node:crypto');
const { once } = require('node:events');
const net = require('node:net');
const { stopLater } = require('./cleanup');
const { start } = require('./processes');

/** The whole command at `from` and where it ends, or undefined. Bytes are latin1 characters. */
function parseCommand(text, from) {
  let at = from;
  const readCount = () => {
    const end = text.indexOf('\r\n', at);
    const count = end < 0 ? Number.NaN : Number(text.slice(at + 1, end));
    at = end + 2;
    return count;
  };
  const words = [];
  const wordCount = readCount();
  while (words.length < wordCount) {
    const length = readCount();
    if (!(at + length + 2 <= text.length)) return undefined;
    words.push(text.slice(at, at + length));
    at += length + 2;
  }
  return words.length > 0 ? { words, end: at } : undefined;
}

/**
 * `rewrite(words)` may change each command. With `dropReplies`, a reply cuts the connection instead.
 * From `cut` until `mend`, no connection lasts.
 */
async function startProxy(server, { rewrite = (words) => words, replyDelayMs } = {}) {
  const sockets = new Set();
  let isCut = false;
  const cut = () => {
    isCut = true;
    for (const socket of sockets) socket.destroy();
    sockets.clear();
  };
  const mend = () => {
    [isCut, proxy.dropReplies] = [false, false];
  };
  const proxy = { server, dropReplies: false, cut, mend };
  const listener = net.createServer({ noDelay: true }, (client) => {
    if (isCut) return client.destroy();
    const upstream = net.connect({ host: '127.0.0.1', port: proxy.server.port, noDelay: true });
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket);
      socket.on('error', () => {}).on('close', () => other.destroy());
    }
    upstream.on('data', (bytes) => {
      if (proxy.dropReplies) client.destroy();
      else if (replyDelayMs) setTimeout(() => client.write(bytes), replyDelayMs);
      else client.write(bytes);
    });
    let unread = '';
    client.setEncoding('latin1').on('data', (chunk) => {
      unread += chunk;
      let [at, out] = [0, ''];
      for (let command = parseCommand(unread, 0); command; command = parseCommand(unread, at)) {
        const words = rewrite(command.words);
        out += `*${words.length}\r\n${words.map((word) => `$${word.length}\r\n${word}\r\n`).join('')}`;
        at = command.end;
      }
      unread = unread.slice(at);
      upstream.write(out, 'latin1');
    });
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  stopLater(() => {
    cut();
    listener.close();
  });
  return Object.assign(proxy, { url: `redis://127.0.0.1:${listener.address().port}` });
}

/** Redis at a distance. The proxy has a process of its own, so that a busy caller does not stall it. */
async function startDistantProxy({ port }, replyDelayMs) {
  const starting = `require('./__test__/support/proxy').startProxy({ port: ${port} }, { replyDelayMs: ${replyDelayMs} })`;
  const proxy = start(process.execPath, ['-e', `${starting}.then(({ url }) => console.log(url))`]);
  const [url] = await proxy.says(/redis:\S+(?=\n)/);
  return { url, kill: () => proxy.kill() };
}

/**
 * Redis at a time that the test sets. The script is the real one but for its TIME command. Keys
 * expire by the server's own clock, so `clock.now` must be ahead of that. With `asCluster`, the
 * script is told that it runs on a cluster.
 */
function startClockProxy(server, clock, { asCluster = false } = {}) {
  const sha1 = (text) => createHash('sha1').update(text, 'latin1').digest('hex');
  const [digests, untimed] = [new Map(), new Set()];
  const rewrite = (words) => {
    const [name, script, ...rest] = words;
    const asksTime = name === 'EVAL' ? script.includes("call('TIME')") : !untimed.has(script);
    if (name === 'EVAL' && !asksTime) untimed.add(sha1(script));
    if (!name.startsWith('EVAL') || !asksTime) return words;
    const preamble = 1 + Number(rest[0]);
    // Only the log script has this byte, which says to keep lists alone.
    if (asCluster && rest[preamble]?.[8] === '\0')
      rest[preamble] = `${rest[preamble].slice(0, 8)}\x01${rest[preamble].slice(9)}`;
    const time = [`${(clock.now % 1000) * 1000}`, `${Math.floor(clock.now / 1000)}`];
    if (name === 'EVALSHA') return [name, digests.get(script) ?? sha1('not loaded'), ...rest, ...time];
    const [before, after] = script.split("call('TIME')");
    const timed = `${before}{ table.remove(ARGV), table.remove(ARGV) }${after}`;
    digests.set(sha1(script), sha1(timed));
    return [name, timed, ...rest, ...time];
  };
  return startProxy(server, { rewrite });
}

module.exports = { parseCommand, startClockProxy, startDistantProxy, startProxy };
