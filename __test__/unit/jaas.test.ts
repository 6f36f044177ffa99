// The JAAS line: its comments, and the Kerberos and delegation token settings that need no server to judge.
import test from 'ava'
import { delegationToken, kerberos } from '../../src-ts/auth/index.js'
import { fromProperties } from '../../src-ts/properties/index.js'

const PLAIN = 'org.apache.kafka.common.security.plain.PlainLoginModule'
const KERBEROS = 'sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required'
const COMMON = ['bootstrap.servers=kafka.test:9092', 'security.protocol=SASL_SSL']

const saslOf = (...lines): any => fromProperties([...COMMON, ...lines].join('\n')).client.sasl
const plain = (line) => saslOf('sasl.mechanism=PLAIN', `sasl.jaas.config=${line}`)

test("Java's comments are skipped wherever they stand, and whatever they hold", (t) => {
  for (const line of [
    `${PLAIN} required username="app" password="pw"; // the team's own`,
    `${PLAIN} required username="app" password="pw";//password="old";`,
    `/* prod */ ${PLAIN} /* a */required/**/username=app/* "b; # */ password = /* \${old} */ 'pw'; /* end */`,
    `${PLAIN} required \\\r\n  username="app" \\\r\n  /* password="old" */ \\\r\n  password="pw" ;`,
    `${PLAIN} required // first\\n username="app" // second\\n password="pw";`,
  ]) {
    t.deepEqual(plain(line), { mechanism: 'plain', username: 'app', password: 'pw' }, line)
  }
})

test('what looks like a comment inside a value is part of it', (t) => {
  for (const password of ['a // b', '/* b */', 'https://a/*', "it's // so"]) {
    t.is(plain(`${PLAIN} required username="app" password="${password}"; // note`).password, password)
  }
  t.is(plain(`${PLAIN} required username=app password=ab//cd==;`).password, 'ab//cd==')
})

test('a comment that would swallow options is refused', (t) => {
  for (const comment of ['// old \\\n', '/* old']) {
    const line = `${PLAIN} required username="app" password="old" ${comment} password="hunter2";`
    t.throws(() => plain(line), {
      message: /^fromProperties: sasl.jaas.config \(line 4\) has a comment .* Use \/\* and \*\/$/,
    })
  }
})

test('a long line of unclosed comments or quotes is refused in linear time', (t) => {
  const startedAtMs = performance.now()
  for (const piece of ['/* ', '"\\', '/']) {
    const settings = {
      'bootstrap.servers': 'kafka.test:9092',
      'security.protocol': 'SASL_SSL',
      'sasl.mechanism': 'PLAIN',
    }
    t.throws(() => fromProperties({ ...settings, 'sasl.jaas.config': `${PLAIN} required ${piece.repeat(300_000)}` }), {
      message: /^fromProperties/,
    })
  }
  t.true(performance.now() - startedAtMs < 10_000)
})

test('tokenauth makes a SCRAM line a delegation token', (t) => {
  const line =
    'sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=id password="aG1hYw=="'
  const scram = (option) => saslOf('sasl.mechanism=SCRAM-SHA-256', `${line} tokenauth=${option};`)
  t.deepEqual(scram('TRUE'), delegationToken({ tokenId: 'id', hmac: 'aG1hYw==' }))
  t.false('tokenAuth' in scram('false'))
  t.throws(() => plain(`${PLAIN} required username=a password=b tokenauth=true;`), {
    message: /not supported \(tokenauth\)/,
  })
  t.throws(() => delegationToken({ tokenId: 'id', hmac: '' }), { message: /"hmac" is missing or empty/ })
  t.throws(() => delegationToken({ tokenId: 'id', hmac: 'x', mechanism: 'plain' as any }), {
    message: /"mechanism" must/,
  })
})

test('Kerberos settings that do not say who signs in are refused by name', (t) => {
  for (const [lines, message] of [
    [[`${KERBEROS} principal="orders";`], /must have useKeyTab=true with keyTab="...", or useTicketCache=true/],
    [[`${KERBEROS} useKeyTab=false keyTab="/orders.keytab";`], /must have useKeyTab=true/],
    [[`${KERBEROS} useTicketCache=true serviceName="a";`, 'sasl.kerberos.service.name=b'], /differs from the JAAS/],
    [[`${KERBEROS} useTicketCache=true useFirstPass=true;`], /not supported \(useFirstPass\)/],
    [['sasl.mechanisms=GSSAPI', 'sasl.kerberos.kinit.cmd=kinit other'], /kinit.cmd \(line 4\) is never run/],
  ] as any) {
    t.throws(() => saslOf(...lines), { message })
  }
  t.throws(() => kerberos({ keytab: 'a', ticketCache: 'b' }), { message: /only one of/ })
  t.throws(() => kerberos({ keyTab: 'a' } as any), { message: /"keyTab" is not an option/ })
  const message = process.platform === 'win32' ? /takes no keytab/ : /a file that can be read \(ENOENT\)/
  t.throws(() => kerberos({ keytab: 'absent.keytab' }), { message })
})

test('without its package, kerberos() says what to install', (t) => {
  t.throws(() => kerberos(), { message: /Run `npm install kerberos`/ })
})
