// The linter's rules for imports in src-ts: they run one way, form no cycle, and reach the addon only through
// addon/loader.ts. An import of a type counts like any other. Usage: oxlint --config oxlint.layers.mjs src-ts

/** Each layer, and those directly below it. A layer may import whatever it can reach from here. */
const BELOW = {
  'index.ts': ['kafkajs', 'properties'],
  kafkajs: ['producer'],
  properties: ['partitioners', 'auth'],
  producer: ['calls', 'transactions'],
  transactions: ['sender'],
  calls: ['config', 'accumulator', 'telemetry'],
  config: ['partitioners'],
  partitioners: ['common'],
  sender: ['accumulator', 'telemetry'],
  accumulator: ['metadata', 'partitioners', 'addon'],
  metadata: ['network'],
  telemetry: ['network'],
  network: ['protocol'],
  testing: ['protocol', 'addon'],
  protocol: ['common'],
  addon: ['common'],
  // These two know a producer only by the public typings, which lie outside src-ts.
  auth: ['common'],
  spool: ['common'],
  common: [],
}

const reaches = (layer, target) => layer === target || BELOW[layer].some((below) => reaches(below, target))

/** The linter's own no-restricted-imports sees neither `require()` nor `typeof import()`, and lazy loading uses both. */
const IMPORTED_PATH = `:matches(${[
  'ImportDeclaration > Literal.source',
  'ExportAllDeclaration > Literal.source',
  'ExportNamedDeclaration > Literal.source',
  'ImportExpression > Literal.source',
  'TSImportType > Literal.source',
  'TSExternalModuleReference > Literal',
  'CallExpression[callee.name="require"] > Literal',
]})`

const forbid = (path, message) => ({ selector: `${IMPORTED_PATH}[value=${path}]`, message })
const restrict = (files, ...rules) => ({ files, rules: { 'eslint-js/no-restricted-syntax': ['error', ...rules] } })

const ADDON = forbid(/\.\.\/native\/|\.node$/, 'Only addon/loader.ts may import the addon')

const layersAbove = (layer) =>
  Object.keys(BELOW)
    .filter((target) => !reaches(layer, target))
    .map((target) => forbid(new RegExp(`^(\\.\\.?\\/)+${target}\\/`), `${target} is not below ${layer}`))

export default {
  plugins: ['import'],
  jsPlugins: [{ name: 'eslint-js', specifier: 'oxlint-plugin-eslint' }],
  categories: { correctness: 'off' },
  rules: { 'import/no-cycle': ['error', { ignoreTypes: false }] },
  // Of the entries that match a file, the last one holds.
  overrides: [
    restrict(['src-ts/**'], { selector: 'Program', message: 'This file is in no layer of oxlint.layers.mjs' }),
    ...Object.keys(BELOW).map((layer) =>
      restrict([`src-ts/${layer}`, `src-ts/${layer}/**`], ADDON, ...layersAbove(layer)),
    ),
    restrict(['src-ts/addon/loader.ts'], ...layersAbove('addon')),
    // The exporters share a folder with the producer's own telemetry, but stand outside the producer as `auth` does.
    restrict(
      ['src-ts/telemetry/{otel,prometheus}*.ts'],
      ADDON,
      forbid(/^\.\.\/(?!common\/)\w+\//, 'An exporter uses the public API alone'),
    ),
    // A batch knows its queue, and a queue its batches, so these two may name each other's types.
    {
      files: ['src-ts/accumulator/{partition-queue,producer-batch}.ts'],
      rules: { 'import/no-cycle': ['error', { ignoreTypes: true }] },
    },
  ],
}
