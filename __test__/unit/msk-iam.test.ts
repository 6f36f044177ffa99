// `mskIam`, and the settings that become it, with AWS's real signer and made-up keys. Nothing here reaches AWS.
import test from 'ava'
import { cpSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import { mskIam } from '../../src-ts/auth/index.js'
import { fromProperties, Kafka, logLevel } from '../../src-ts/index.js'
import { LoopbackCluster } from '../../src-ts/testing/loopback.js'
import { allowOnlyLoopback, AWS_ENVIRONMENT, KEYS, verifyMskToken } from '../support/fake-aws.js'
import { startFakeSts } from '../support/fake-sts.js'
import { ROOT, startProgram } from '../support/node-program.js'
import { temporaryFolder } from '../support/temporary-folder.js'

Object.assign(process.env, AWS_ENVIRONMENT)
allowOnlyLoopback()

let sts
test.before(async () => {
  sts = await startFakeSts()
  process.env.AWS_ENDPOINT_URL = sts.origin
})
test.after.always(() => sts.stop())

const region = 'eu-west-1'
const IAM_FILE = `bootstrap.servers=b-1.shop.abc123.c2.kafka.us-gov-west-1.amazonaws.com:9098
security.protocol=SASL_SSL
sasl.mechanism=AWS_MSK_IAM
sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;
sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler`
const OAUTHBEARER_FILE = `bootstrap.servers=boot-abc.c1.kafka-serverless.cn-north-1.amazonaws.com.cn:9098
security.protocol=SASL_SSL
sasl.mechanism=OAUTHBEARER
sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler`

const signedBy = async (sasl) => verifyMskToken((await sasl.oauthBearerProvider()).value)
const saslOf = (file, jaasOptions = '') =>
  fromProperties(file.replace('required', `required ${jaasOptions}`)).client.sasl

function setEnvironment(t, name, value) {
  const before = process.env[name] ?? ''
  process.env[name] = value
  t.teardown(() => void (process.env[name] = before))
}

test.serial('the producer and the admin log in with one signed token', async (t) => {
  const tokens = []
  function authenticate({ messages }) {
    tokens.push(/auth=Bearer ([\w-]+)/.exec(messages[0])[1])
    return { principal: verifyMskToken(tokens.at(-1)).accessKeyId }
  }
  const cluster = await LoopbackCluster.start({ brokers: 2, sasl: { mechanisms: ['OAUTHBEARER'], authenticate } })
  t.teardown(() => cluster.stop())
  const config = { brokers: cluster.brokers, logLevel: logLevel.NOTHING, connectionTimeout: 10_000 }
  let lookUps = 0
  const kafka = new Kafka({ ...config, sasl: mskIam({ region, credentials: async () => (lookUps++, KEYS) }) })
  const [producer, admin] = [kafka.producer(), kafka.admin()]
  await Promise.all([producer.connect(), admin.connect()])
  await producer.produce({ topic: 'orders', value: 'paid' })
  await Promise.all([producer.disconnect(), admin.disconnect()])
  t.deepEqual(cluster.values('orders'), ['paid'])
  t.true(tokens.length >= 2)
  t.is(lookUps, 1)

  const stranger = new Kafka({
    ...config,
    sasl: mskIam({ region, credentials: { ...KEYS, secretAccessKey: 'other' } }),
  })
  await t.throwsAsync(stranger.producer().connect(), { message: /signature does not match/ })
})

test.serial("the keys come from the options, a profile or AWS's default chain", async (t) => {
  const profile = `[shop]\naws_access_key_id=PROFILEKEY\naws_secret_access_key=${KEYS.secretAccessKey}\n`
  setEnvironment(t, 'AWS_SHARED_CREDENTIALS_FILE', join(temporaryFolder(t, { profile }), 'profile'))
  setEnvironment(t, 'AWS_REGION', 'us-east-2')
  const credentials = { ...KEYS, accessKeyId: 'GIVENKEY' }
  t.deepEqual(await signedBy(mskIam({ region, credentials })), { accessKeyId: 'GIVENKEY', region })
  t.deepEqual(await signedBy(mskIam({ region, profile: 'shop' })), { accessKeyId: 'PROFILEKEY', region })
  t.like(await signedBy(saslOf(IAM_FILE, 'awsProfileName="shop" awsDebugCreds=true')), { accessKeyId: 'PROFILEKEY' })
  t.deepEqual(await signedBy(mskIam()), { accessKeyId: KEYS.accessKeyId, region: 'us-east-2' })
})

test.serial("AWS's two files are read, with the region from the broker's name or else the environment", async (t) => {
  const custom = IAM_FILE.replace(/b-1\S+/, 'kafka.test:9098')
  t.throws(() => saslOf(custom), { message: /does not show the cluster's region. Set AWS_REGION/ })
  setEnvironment(t, 'AWS_REGION', 'us-east-2')
  t.like(await signedBy(saslOf(custom)), { region: 'us-east-2' })
  t.like(await signedBy(saslOf(IAM_FILE)), { region: 'us-gov-west-1' })
  t.like(await signedBy(saslOf(OAUTHBEARER_FILE)), { region: 'cn-north-1' })
  t.deepEqual([fromProperties(IAM_FILE).ignored, fromProperties(OAUTHBEARER_FILE).ignored], [[], []])
})

const ROLE = 'arn:aws:iam::123456789012:role/shop'

test.serial('a role is assumed with its session name and external id, from code and from a JAAS line', async (t) => {
  const jaas = `awsRoleArn="${ROLE}" awsRoleSessionName="orders" awsRoleExternalId="partner-7"`
  for (const sasl of [
    mskIam({ region, roleArn: ROLE, roleSessionName: 'orders', roleExternalId: 'partner-7' }),
    saslOf(IAM_FILE, jaas),
  ]) {
    t.like(await signedBy(sasl), { accessKeyId: 'ROLEKEY' })
    t.like(sts.requests.pop(), {
      Action: 'AssumeRole',
      RoleArn: ROLE,
      RoleSessionName: 'orders',
      ExternalId: 'partner-7',
    })
  }
})

test.serial("a profile's role has the same session name, and so the same principal, for every token", async (t) => {
  const folder = temporaryFolder(t, { jwt: 'a.b.c' })
  const config = [
    `[profile keys]\naws_access_key_id=PROFILEKEY\naws_secret_access_key=${KEYS.secretAccessKey}`,
    `[profile role]\nrole_arn=${ROLE}\nsource_profile=keys`,
    `[profile named]\nrole_arn=${ROLE}\nsource_profile=keys\nrole_session_name=own`,
    `[profile web]\nrole_arn=${ROLE}\nweb_identity_token_file=${join(folder, 'jwt')}`,
  ]
  writeFileSync(join(folder, 'config'), config.join('\n'))
  setEnvironment(t, 'AWS_CONFIG_FILE', join(folder, 'config'))
  setEnvironment(t, 'AWS_ACCESS_KEY_ID', '')
  const sessionOf = async (options) => (
    await signedBy(mskIam({ region, ...options })),
    sts.requests.pop().RoleSessionName
  )
  for (const [profile, usual] of Object.entries({
    role: 'MSKSASLDefaultSession',
    named: 'own',
    web: 'MSKSASLDefaultSession',
  })) {
    setEnvironment(t, 'AWS_PROFILE', profile)
    for (const chosen of [{ profile }, {}]) {
      t.is(await sessionOf(chosen), usual)
      t.is(await sessionOf({ ...chosen, roleSessionName: 'orders' }), 'orders')
    }
  }
})

test.serial(
  'credentials near their end give a whole X-Amz-Expires, and a token that is renewed with them',
  async (t) => {
    sts.lifeMs = 599_449
    t.teardown(() => void (sts.lifeMs = 3_600_000))
    t.like(await signedBy(mskIam({ region, roleArn: ROLE })), { accessKeyId: 'ROLEKEY' })
    setEnvironment(t, 'AWS_ACCESS_KEY_ID', '')
    setEnvironment(t, 'AWS_CONTAINER_CREDENTIALS_FULL_URI', `${sts.origin}/container`)
    t.like(await signedBy(mskIam({ region })), { accessKeyId: 'CONTAINERKEY' })

    const keysEndingIn = (ms, accessKeyId) => ({ ...KEYS, accessKeyId, expiration: new Date(Date.now() + ms) })
    let next = () => keysEndingIn(1500, 'OLD')
    const sasl = mskIam({ region, credentials: async () => next() })
    t.like(await signedBy(sasl), { accessKeyId: 'OLD' })
    next = () => keysEndingIn(599_449, 'NEW')
    await sleep(1500)
    t.like(await signedBy(sasl), { accessKeyId: 'NEW' })
    await t.throwsAsync(signedBy(mskIam({ region, credentials: keysEndingIn(-1, 'OLD') })), { message: /have expired/ })
  },
)

test.serial('of the errors of STS only a denial is final, and none quotes the request', async (t) => {
  t.teardown(() => void (sts.failure = 0))
  for (const status of [503, 403]) {
    sts.failure = status
    const error = await t.throwsAsync(signedBy(mskIam({ region, roleArn: ROLE, timeoutMs: 30_000 })))
    t.like(error, {
      retriable: status === 503,
      message: `AWS's signer gave no token for MSK (status ${status}): Not now`,
    })
    t.notRegex(inspect(error, { depth: null }), /hunter2/)
  }
})

test.serial('keys that were rotated in the shared file are used for the next token', async (t) => {
  const file = join(temporaryFolder(t, {}), 'credentials')
  setEnvironment(t, 'AWS_SHARED_CREDENTIALS_FILE', file)
  const sasl = mskIam({ region, profile: 'shop' })
  for (const accessKeyId of ['FIRST', 'SECOND']) {
    writeFileSync(file, `[shop]\naws_access_key_id=${accessKeyId}\naws_secret_access_key=${KEYS.secretAccessKey}`)
    const { value, onRefused } = await sasl.oauthBearerProvider()
    t.like(verifyMskToken(value), { accessKeyId })
    onRefused()
  }
})

test.serial('a bad option or setting is named at once', (t) => {
  t.throws(() => mskIam(), { message: /give "region", or set AWS_REGION/ })
  t.throws(() => mskIam({ region, profile: 'a', credentials: KEYS }), { message: /only one of/ })
  t.throws(() => mskIam({ region, credentials: { ...KEYS, secretAccessKey: '' } }), { message: /secretAccessKey/ })
  t.throws(() => mskIam({ region, signer: {} }), { message: /"signer" must be the module/ })
  t.throws(() => saslOf(IAM_FILE, 'awsRoleExternalId="x"'), { message: /awsRoleExternalId without awsRoleArn/ })
  t.throws(() => mskIam({ region, roleARN: ROLE } as any), { message: /"roleARN" is not an option/ })
  t.throws(() => saslOf(IAM_FILE, 'awsRoleArn="arn" awsProfileName="a"'), { message: /has both/ })
  t.throws(() => saslOf(IAM_FILE.replace('IAMClient', 'Own')), { message: /not AWS's own/ })
})

test.serial('without the signer kafkawire/auth loads, and mskIam says what to install', async (t) => {
  const cwd = temporaryFolder(t, {})
  for (const path of [
    'dist/auth',
    'dist/common',
    'node_modules/kafkajs-upstream/src/errors.js',
    'node_modules/kafkajs-upstream/package.json',
  ]) {
    cpSync(join(ROOT, path), join(cwd, path), { recursive: true })
  }
  const program = `const { mskIam } = require('./dist/auth')
    try { mskIam({ region: '${region}' }) } catch (error) { console.log(error.message) }`
  const { code, output } = await startProgram(t, ['-e', program], { cwd }).ended
  t.is(code, 0, output)
  t.regex(output, /^mskIam: AWS's signer could not be loaded .* Run `npm install aws-msk-iam-sasl-signer-js`/)
})
