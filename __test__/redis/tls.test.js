const { X509Certificate } = require('node:crypto');
const fs = require('node:fs');
const RateLimiter = require('sliding-limiter');
const { serverPath } = require('../support/linux-side');
const { inProcess } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { open, strictRedis } = require('../support/stores');
const { makeCertificates, startCluster, startTls } = require('../support/topologies');
const { increment, openTransport } = require('../support/transport');
const { atOnce, until } = require('../support/util');

const ready = (redis) => open(5, 60, strictRedis(redis)).ready();

let [certificates, ca] = [];
beforeAll(async () => {
  certificates = await makeCertificates();
  ca = certificates.read('ca.crt');
});

test("verifies the server's issuer and name", async () => {
  const { tlsPort: port } = await startTls(certificates);
  await expect(ready(`rediss://127.0.0.1:${port}`)).rejects.toThrow('pass the CA that signed it as tls.ca');
  const otherCa = (await makeCertificates()).read('ca.crt');
  await expect(ready({ port, tls: { ca: otherCa } })).rejects.toThrow('TLS handshake failed');
  await expect(ready({ host: 'localhost', port, tls: { ca } })).rejects.toThrow('set tls.servername');
  await ready({ host: 'localhost', port, tls: { ca: [otherCa, `${ca}`], servername: 'redis.test' } });
});

test.each(['SSL_CERT_FILE', 'NODE_EXTRA_CA_CERTS'])('trusts the roots that %s names', async (variable) => {
  const { tlsPort } = await startTls(certificates);
  const env = { [variable]: certificates.file('ca.crt'), REDIS_URL: `rediss://127.0.0.1:${tlsPort}` };
  const { result } = await inProcess(
    (Limiter) => new Limiter(5, 60, { timeoutMs: 20_000 }).consume('a'),
    null,
    { env },
  );
  expect(result.degraded).toBe(false);
});

test.each(['TLSv1.2', 'TLSv1.3'])('presents a client certificate over %s', async (version) => {
  const { tlsPort: port } = await startTls(certificates, [`tls-protocols ${version}`]);
  await ready({
    port,
    tls: { ca, cert: certificates.read('client.crt'), key: certificates.read('client.key') },
  });
  await expect(ready({ port, tls: { ca } })).rejects.toThrow('set tls.cert and tls.key');
});

test('a plain URL for a TLS port names the fix', async () => {
  const { tlsPort: port } = await startTls(certificates);
  await expect(ready({ port })).rejects.toThrow('use rediss://');
});

test('a TLS URL for a plain port names the fix', async () => {
  const { port } = await startRedis();
  const { message } = await openTransport({ port, tls: { ca } }, { timeoutMs: 1000 }).one(['PING']);
  expect(message).toMatch(/port (speaks|without) TLS/);
});

test('a private chain with no CA to hand connects once verification is off', async () => {
  const { tlsPort: port } = await startTls(certificates);
  const url = `rediss://localhost:${port}`;
  await expect(ready(url)).rejects.toThrow('set tls.rejectUnauthorized to false');
  await ready({ url, tls: { rejectUnauthorized: false } });
  await ready(`${url}?ssl_cert_reqs=none`);
  await ready({ url: `${url}?ssl_cert_reqs=CERT_NONE`, tls: true });
  const insisting = { url: `${url}?ssl_cert_reqs=none`, tls: { rejectUnauthorized: true } };
  await expect(ready(insisting)).rejects.toThrow('TLS handshake failed');
});

test('an encrypted key opens with its passphrase', async () => {
  const { tlsPort: port } = await startTls(certificates, []);
  for (const command of ['pkey', 'ec']) {
    await certificates.openssl(`${command} -in client.key -aes256 -passout pass:sesame -out locked.key`);
    const tls = { ca, cert: certificates.read('client.crt'), key: certificates.read('locked.key') };
    const make = (passphrase) => new RateLimiter(5, 60, { redis: { port, tls: { ...tls, passphrase } } });
    expect(() => make()).toThrow('redis.tls.key is encrypted, so set redis.tls.passphrase');
    expect(() => make('wrong')).toThrow('redis.tls.passphrase does not open redis.tls.key');
    await ready({ port, tls: { ...tls, passphrase: 'sesame' } });
  }
});

describe('a self-made certificate', () => {
  const SELF_SIGNED = 'req -x509 -key server.key -subj /CN=localhost -days 2 -out server.crt';
  const WITH_NAME = `${SELF_SIGNED} -addext subjectAltName=DNS:localhost`;

  async function serve(remake, config = []) {
    const own = await makeCertificates();
    await remake(own);
    const { tlsPort } = await startTls(own, ['tls-auth-clients no', ...config]);
    return { own, connect: (tls, host = 'localhost') => ready({ host, port: tlsPort, tls }) };
  }

  test('that is its own CA connects if it is the one trusted, and has the name', async () => {
    const { own, connect } = await serve(({ openssl }) => openssl(WITH_NAME));
    const trusted = own.read('server.crt');
    await connect({ ca: trusted });
    await expect(connect(true)).rejects.toThrow('pass that certificate as tls.ca');
    await expect(connect({ ca: trusted }, '127.0.0.1')).rejects.toThrow('set tls.servername');
    await own.openssl(WITH_NAME.replace('server.key', 'client.key').replace('server.crt', 'twin.crt'));
    await expect(connect({ ca: own.read('twin.crt') })).rejects.toThrow('TLS handshake failed');
  });

  test('that has expired is refused, though it is the one trusted', async () => {
    const { own, connect } = await serve(async ({ openssl, file }) => {
      fs.writeFileSync(file('own.ext'), 'subjectAltName=DNS:localhost\nbasicConstraints=CA:TRUE');
      await openssl('x509 -req -in server.csr -signkey server.key -days 0 -extfile own.ext -out server.crt');
    });
    const trusted = own.read('server.crt');
    await until(() => Date.now() > Date.parse(new X509Certificate(trusted).validTo) + 1000);
    await expect(connect({ ca: trusted })).rejects.toThrow('certificate expired');
  });

  test('with a common name alone gets a remedy that works', async () => {
    const { own, connect } = await serve(({ openssl }) => openssl(SELF_SIGNED));
    const refusal = connect({ ca: own.read('server.crt') });
    await expect(refusal).rejects.toThrow(/common name.*subjectAltName.*rejectUnauthorized/);
    await connect({ rejectUnauthorized: false });
  });

  test.each(['TLSv1.2', 'TLSv1.3'])('of X.509 v1 gets a remedy that works over %s', async (version) => {
    const remake = async ({ openssl }) => {
      const { stdout } = await openssl('version');
      // From 3.2 on, OpenSSL makes v3 unless it is told.
      const line = /^OpenSSL (1|3\.[01])\./.test(stdout)
        ? 'x509 -req -signkey'
        : 'req -x509v1 -config /dev/null -key';
      await openssl(`${line} server.key -in server.csr -days 2 -out server.crt`);
    };
    const { own, connect } = await serve(remake, [`tls-protocols ${version}`]);
    await expect(connect({ ca: own.read('server.crt') })).rejects.toThrow(/X.509 v1.*rejectUnauthorized/);
    await connect({ rejectUnauthorized: false });
  });
});

test("a cluster that announces IP addresses may show the seed's name, and no other", async () => {
  const named = await makeCertificates({ names: 'DNS:localhost' });
  const startNode = (config) => startTls(named, [...config, 'tls-auth-clients no', 'tls-cluster yes']);
  const { primaries } = await startCluster({ primaries: 2, startNode });
  const redis = { cluster: [`localhost:${primaries[0].tlsPort}`], tls: { ca: named.read('ca.crt') } };
  const limiter = open(5, 60, strictRedis(redis));
  await atOnce(50, (id) => limiter.consume(id));
  for (const { client } of primaries) expect(await client.dbsize()).toBeGreaterThan(0);

  fs.writeFileSync(named.file('leaf.ext'), 'subjectAltName=DNS:other.test');
  await named.openssl(
    'x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -extfile leaf.ext -out other.crt',
  );
  await primaries[1].client.config('SET', 'tls-cert-file', serverPath(named.file('other.crt')));
  expect((await openTransport(redis).one(increment('a'))).message).toContain('not valid for name');
});
