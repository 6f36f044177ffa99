/**
 * Every probe. A probe puts one producer in one situation, in a process of its own, and reports a few figures:
 *
 * - `title` says what it does, and `run(lab)` does it (see lab.js).
 * - `cluster` is the options of a `TestCluster`, or with `isNull` the `topics` to make on the null broker.
 * - `figures` lists what `run` reports, each with its `label` and, where there is a bound, `atMost` or `atLeast`.
 * - `nodeFlags` and `limitSeconds` are for its process.
 */
import * as calls from './cases/calls.js'
import * as failing from './cases/failing.js'
import * as growth from './cases/growth.js'
import * as isolation from './cases/isolation.js'
import * as limits from './cases/limits.js'
import * as outage from './cases/outage.js'
import * as steady from './cases/steady.js'

const GROUPS = { calls, steady, outage, limits, failing, isolation, growth }

export const PROBES = Object.entries(GROUPS).flatMap(([group, { probes }]) =>
  Object.entries(probes).map(([name, probe]) => ({ name, group, ...probe })),
)
