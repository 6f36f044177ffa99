// A Kerberos realm on loopback, run by MIT's KDC from a temporary folder, and npm's `kerberos` built from its source.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { cached } from './jars.mjs'
import { probe, runQuietly } from './programs.mjs'
import { killAtExit, removeAtExit } from './reaper.mjs'
import { HOST, freePort } from './server-properties.mjs'

export const REALM = 'KAFKAWIRE.TEST'
const LIBRARY_VERSION = '7.1.0'

export const canRunKdc = () =>
  process.platform === 'linux' &&
  ['krb5kdc', 'kadmin.local', 'kinit', 'krb5-config'].every((program) => probe(`command -v ${program}`) !== null)

/** It is no devDependency, since `npm ci` would then need Kerberos's headers. Resolves to a `node_modules` folder. */
export async function buildKerberosLibrary() {
  const folder = await cached(`kerberos-${LIBRARY_VERSION}`, async (cwd) => {
    writeFileSync(join(cwd, 'package.json'), JSON.stringify({ dependencies: { kerberos: LIBRARY_VERSION } }))
    const npm = (...args) => runQuietly('npm', ['--prefix', cwd, ...args], { cwd })
    await npm('install', '--ignore-scripts', '--no-audit', '--no-fund')
    await npm('explore', 'kerberos', '--', 'node-gyp', 'rebuild', `--nodedir=${join(process.execPath, '..', '..')}`)
  })
  return join(folder, 'node_modules')
}

/** Nothing is looked up in DNS, and nothing of the machine's own Kerberos set-up is read. */
const configuration = (folder, port) => `
[libdefaults]
  default_realm = ${REALM}
  default_ccache_name = FILE:${folder}/default.cache
  default_client_keytab_name = FILE:${folder}/absent.keytab
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_uri_lookup = false
  dns_canonicalize_hostname = false
  rdns = false
  qualify_shortname = ""
  udp_preference_limit = 1
  clockskew = 2
[realms]
  ${REALM} = {
    kdc = ${HOST}:${port}
    kdc_listen = ${HOST}:${port}
    kdc_tcp_listen = ${HOST}:${port}
    database_name = ${folder}/database
    key_stash_file = ${folder}/stash
  }
[logging]
  kdc = FILE:${folder}/kdc.log
`

export async function startKdc() {
  const folder = mkdtempSync(join(tmpdir(), 'kafkawire-kdc-'))
  removeAtExit(folder)
  const configFile = join(folder, 'krb5.conf')
  writeFileSync(configFile, configuration(folder, await freePort()))
  const env = { PATH: process.env.PATH, KRB5_CONFIG: configFile, KRB5_KDC_PROFILE: configFile }
  const run = (program, ...args) => execFileSync(program, args, { env, stdio: 'pipe' })
  run('kdb5_util', 'create', '-s', '-P', 'made-up')

  let server
  const kdc = {
    folder,
    configFile,
    logFile: join(folder, 'kdc.log'),
    run,
    /** Returns the path of the new principal's keytab. */
    addPrincipal(name, ticketSeconds = 3600) {
      const keytab = join(folder, `${name.split('/')[0]}.keytab`)
      run('kadmin.local', 'addprinc', '-randkey', '-maxlife', `${ticketSeconds}s`, name)
      run('kadmin.local', 'ktadd', '-k', keytab, name)
      return keytab
    },
    async start() {
      server = spawn('krb5kdc', ['-n'], { env, stdio: ['ignore', 'ignore', 'pipe'] })
      killAtExit(server)
      const [said] = await Promise.race([once(server.stderr, 'data'), once(server, 'exit')])
      if (!String(said).includes('starting')) throw new Error(`The KDC did not start: ${said}`)
    },
    signal: (name) => server.kill(name),
    async stop() {
      if (server.kill('SIGKILL')) await once(server, 'exit')
    },
  }
  await kdc.start()
  return kdc
}
