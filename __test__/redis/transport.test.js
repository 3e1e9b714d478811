// The native transport's contract, on real servers.

const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const path = require('node:path');
const { stopLater } = require('../support/cleanup');
const { inProcess, run } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { makeCertificates, moveSlot, startCluster, startTls } = require('../support/topologies');
const { increment, openTransport } = require('../support/transport');
const { atOnce, tempFolder, until } = require('../support/util');

const replies = (outcomes) => outcomes.map(({ reply }) => reply);

test('replies come back in order, long ones and errors too', async () => {
  const server = await startRedis();
  const transport = openTransport(server.url);
  const long = 'x'.repeat(70_000);
  const outcomes = await transport.run([increment('a'), ['ECHO', long], ['EVALSHA', 'f'.repeat(40), 1, 'a']]);
  expect(replies(outcomes)).toEqual([':1', long, expect.stringMatching(/^-NOSCRIPT/)]);
  expect(outcomes[0].server).toBe(`127.0.0.1:${server.port}`);
  const counts = await atOnce(2000, () => transport.one(increment('b')));
  expect(replies(counts)).toEqual(counts.map((_, index) => `:${index + 1}`));
  expect(transport).toMatchObject({ topology: 'unknown', isHealthy: true, recoveries: 0 });
});

test('a server that wants a password says NOAUTH, however long the first command', async () => {
  const { url } = await startRedis({ password: 'secret' });
  expect(await openTransport(url).one(['EVAL', ' '.repeat(20_000), 1, 'a'])).toEqual({
    code: 'STORE_UNAVAILABLE',
    message: expect.stringContaining('NOAUTH'),
    mayHaveRun: false,
  });
});

test('a user who may not PING connects', async () => {
  const { port } = await startRedis({ config: ['user app on >secret ~* +eval +incr'] });
  const transport = openTransport({ port, username: 'app', password: 'secret' });
  expect((await transport.one(increment('a'))).reply).toBe(':1');
});

test('silence fails what was sent and what was not, and only 32 sends run', async () => {
  const server = await startRedis();
  const transport = openTransport(server.url, { timeoutMs: 1000 });
  await until(async () => (await transport.one(['PING'])).reply);
  const { recoveries } = transport;
  await server.freeze();
  const outcomes = await atOnce(100, () => transport.one(increment('a')));
  expect(outcomes).toMatchObject(
    outcomes.map((_, index) => ({ code: 'STORE_TIMEOUT', mayHaveRun: index < 32 })),
  );
  expect(transport.isHealthy).toBe(false);
  await server.thaw();
  await until(() => transport.recoveries > recoveries);
  expect(Number(await server.client.get('a'))).toBeLessThanOrEqual(32);
});

test('reconnect changes the connection, and close fails what is pending', async () => {
  const server = await startRedis();
  const transport = openTransport(server.url);
  const before = await transport.one(['CLIENT', 'ID']);
  transport.reconnect(before.server, 'READONLY');
  await until(() => transport.recoveries === 1);
  expect((await transport.one(['CLIENT', 'ID'])).reply).not.toBe(before.reply);
  await server.freeze();
  const pending = transport.one(['PING']);
  transport.close();
  expect(await pending).toMatchObject({ code: 'CLOSED', mayHaveRun: true });
});

test('on a cluster a command goes by its key or slot, and follows MOVED and ASK', async () => {
  const { primaries, redis } = await startCluster();
  const keys = Array.from({ length: 300 }, (_, index) => `key${index}`);
  const transport = openTransport(redis);
  expect(replies(await transport.run(keys.map(increment)))).toEqual(keys.map(() => ':1'));
  for (const node of primaries) expect(await node.info('errorstat_MOVED')).toBeUndefined();
  expect((await transport.one(['CLUSTER', 'MYID'], { slot: 16383 })).reply).toBe(primaries[2].id);
  expect((await transport.one(['PING'])).reply).toBe('+PONG');

  const single = openTransport(primaries[0].url);
  expect(replies(await single.run(keys.map(increment)))).toEqual(keys.map(() => ':2'));
  expect(single).toMatchObject({ topology: 'cluster', isHealthy: true });

  const slot = await primaries[0].client.cluster('KEYSLOT', 'b');
  const counts = [await transport.one(increment('b'))];
  const count = async () => counts.push(await transport.one(increment('b')));
  await moveSlot(slot, primaries[0], primaries[1], count);
  await count();
  expect(replies(counts)).toEqual([':1', ':2', ':3']);
  expect(await primaries[0].info('errorstat_ASK')).toBe('count=1');
});

test('a server at maxclients is named as such, with TLS or without', async () => {
  const certificates = await makeCertificates();
  const server = await startTls(certificates);
  await server.client.config('SET', 'maxclients', 1);
  const plain = [server.url, { port: server.port, password: 'x', db: 1 }, { cluster: [server.url] }];
  for (const redis of plain) {
    const { message } = await openTransport(redis).one(increment('a'));
    expect(message).toMatch(/max number of clients reached; raise maxclients/);
  }
  const secure = { port: server.tlsPort, tls: { ca: certificates.read('ca.crt') } };
  expect((await openTransport(secure).one(increment('a'))).message).toContain('maxclients');
});

test.each([
  ['doubled', (reply) => reply + reply, { reply: ':1' }],
  ['garbled', (reply) => `?${reply}`, { code: 'STORE_UNAVAILABLE', mayHaveRun: true }],
  ['cut short', (reply) => `*2\r\n${reply}`, { code: 'STORE_TIMEOUT', mayHaveRun: true }],
])('a reply that is %s costs the connection, and the next one is right', async (_, damage, outcome) => {
  const server = await startRedis();
  const relay = net.createServer((client) => {
    const upstream = net.connect(server.port, server.host).on('error', () => {});
    client
      .on('error', () => {})
      .on('close', () => upstream.destroy())
      .pipe(upstream);
    upstream.on('data', (bytes) => client.write(`${bytes}` === ':1\r\n' ? damage(`${bytes}`) : bytes));
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  stopLater(() => void relay.close());
  const transport = openTransport({ port: relay.address().port }, { timeoutMs: 1500 });
  await until(async () => (await transport.one(['PING'])).reply);
  const { recoveries } = transport;
  expect(await transport.one(increment('a'))).toMatchObject(outcome);
  await until(() => transport.recoveries > recoveries);
  expect((await transport.one(increment('a'))).reply).toBe(':2');
});

describe('setting up a connection', () => {
  const array = (...items) => `*${items.length}\r\n${items.join('')}`;
  const bulks = (...words) => words.map((word) => `$${String(word).length}\r\n${word}\r\n`);
  const words = (...items) => array(...bulks(...items));

  /** A server that replies with `answer(command, socket)`, or +OK. `heard` has each connection's commands. */
  async function startMock(answer = () => {}) {
    const heard = [];
    const server = net.createServer((socket) => {
      const commands = [];
      heard.push(commands);
      socket.on('error', () => {});
      socket.on('data', (bytes) => {
        for (const frame of `${bytes}`.split(/^\*\d+\r\n/m).slice(1)) {
          const command = frame.match(/^[^$\r\n].*/gm).join(' ');
          commands.push(command);
          socket.write(answer(command, socket) ?? '+OK\r\n');
        }
      });
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    stopLater(() => void server.close());
    const { port } = server.address();
    return { heard, port, url: `127.0.0.1:${port}` };
  }

  const SUBSCRIBE = 'SUBSCRIBE +switch-master +promoted-slave';
  const SUBSCRIBED = ['+switch-master', '+promoted-slave']
    .map((channel, index) => array(...bulks('subscribe', channel), `:${index + 1}\r\n`))
    .join('');

  function startMockSentinel(primary, answer = () => {}) {
    const usual = {
      'SENTINEL get-master-addr-by-name main': words('127.0.0.1', primary.port),
      'SENTINEL sentinels main': array(),
      [SUBSCRIBE]: SUBSCRIBED,
    };
    return startMock((command, socket) => answer(command, socket) ?? usual[command]);
  }

  test.each([
    [{}, ['PING']],
    [{ password: 'secret' }, ['AUTH secret', 'PING']],
    [{ username: 'app', password: 'secret', db: 2 }, ['AUTH app secret', 'SELECT 2', 'PING']],
  ])('with %j sends only %j', async (login, setup) => {
    const { heard, port } = await startMock();
    await openTransport({ port, ...login }).one(['ECHO', 'a']);
    expect(heard).toEqual([[...setup, 'ECHO a']]);
  });

  test('to a cluster asks only for its slots, and takes the IP address of a node with no name', async () => {
    const node = await startMock();
    const primary = array(...bulks('?'), `:${node.port}\r\n`, ...bulks('id'), words('ip', '127.0.0.1'));
    // A fragmented map, whose reply takes many reads.
    const range = (_, index) => array(`:${4 * index}\r\n`, `:${4 * index + 3}\r\n`, primary);
    const slots = array(...Array.from({ length: 4096 }, range));
    const seed = await startMock((command) => (command === 'CLUSTER SLOTS' ? slots : undefined));
    await openTransport({ cluster: [seed.url], password: 'secret' }).one(['ECHO', 'a']);
    expect(seed.heard).toEqual([['AUTH secret', 'CLUSTER SLOTS']]);
    expect(node.heard).toEqual([['AUTH secret', 'PING', 'ECHO a']]);
  });

  test("under Sentinel sends only what is documented, and takes Dragonfly's short ROLE", async () => {
    const role = array(...bulks('master'), array());
    const primary = await startMock((command) => (command === 'ROLE' ? role : undefined));
    const needless = '-ERR AUTH <password> called without any password configured for the default user\r\n';
    const sentinel = await startMockSentinel(primary, (command) =>
      command === 'AUTH two' ? needless : undefined,
    );
    const redis = { sentinels: [sentinel.url], name: 'main', password: 'one', sentinelPassword: 'two' };
    await openTransport(redis).one(['ECHO', 'a']);
    await until(() => sentinel.heard.flat().includes(SUBSCRIBE));
    expect(primary.heard).toEqual([['AUTH one', 'ROLE', 'ECHO a']]);
    expect(sentinel.heard).toEqual([
      ['AUTH two', 'SENTINEL get-master-addr-by-name main', 'SENTINEL sentinels main'],
      ['AUTH two', SUBSCRIBE],
    ]);
  });

  test('a subscription is made again after silence, nonsense or a hang-up, and ends on close', async () => {
    const sockets = [];
    const sentinel = await startMockSentinel(await startMock(), (command, socket) => {
      if (command !== SUBSCRIBE) return undefined;
      sockets.push(socket);
      if (sockets.length === 3) setImmediate(() => socket.end());
      return ['', `${SUBSCRIBED}?what\r\n`][sockets.length - 1];
    });
    const transport = openTransport({ sentinels: [sentinel.url], name: 'main' }, { timeoutMs: 1000 });
    await transport.one(['ECHO', 'a']);
    await until(() => sockets.length === 4 && sockets.slice(0, 3).every((it) => it.destroyed));
    expect(sockets[3].destroyed).toBe(false);
    transport.close();
    await until(() => sockets[3].destroyed);
  });

  test.each([
    ['-WRONGPASS invalid username-password pair\r\n', 'WRONGPASS invalid username-password pair'],
    [
      "-ERR unknown command 'AUTH', with args beginning with: 'app' 'secret'\r\n",
      "ERR unknown command 'AUTH'",
    ],
    // Trying again without the username would log in as the default user.
    [
      "-ERR wrong number of arguments for 'auth' command\r\n",
      "ERR wrong number of arguments for 'auth' command",
    ],
    [
      '?app secret\r\n',
      "its answer is not in Redis's protocol; if it expects TLS, use rediss:// or the tls option; " +
        'a proxy may take no username or db',
    ],
  ])('%j in reply to AUTH fails it, with no password in the message', async (reply, cause) => {
    const { heard, port, url } = await startMock((command) => (command === 'PING' ? undefined : reply));
    const { message } = await openTransport({ port, username: 'app', password: 'secret' }).one(['ECHO', 'a']);
    expect(message).toBe(`Redis at ${url}: ${cause}`);
    expect(new Set(heard.flat())).toEqual(new Set(['AUTH app secret', 'PING']));
  });
});

/** The library that the test compiles is for this machine's own processor. */
const onOwnLinux = process.platform === 'linux' && !process.env.TEST_EMULATED ? test : test.skip;

onOwnLinux(
  'a name that takes longer to look up than an attempt lasts connects in the background',
  async () => {
    const cwd = tempFolder();
    fs.writeFileSync(
      path.join(cwd, 'slow.c'),
      `#define _GNU_SOURCE
    #include <dlfcn.h>
    #include <unistd.h>
    int getaddrinfo(void *host, void *service, void *hints, void *found) {
      int (*real)(void *, void *, void *, void *) = dlsym(RTLD_NEXT, "getaddrinfo");
      sleep(2);
      return real(host, service, hints, found);
    }`,
    );
    await run('cc', ['-shared', '-fPIC', '-o', 'slow.so', 'slow.c', '-ldl'], { cwd });
    const { port } = await startRedis();
    const task = async (Limiter, redis) => {
      const limiter = new Limiter(5, 60, { redis, onStoreError: 'throw' });
      const cause = await limiter.consume('a').catch(({ message }) => message);
      while (!(await limiter.consume('a').catch(() => false))) await new Promise((go) => setTimeout(go, 50));
      return cause;
    };
    const env = { LD_PRELOAD: path.join(cwd, 'slow.so') };
    expect((await inProcess(task, `localhost:${port}`, { env })).result).toContain('look-up of its name');
  },
);
