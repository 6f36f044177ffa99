/** Asks each new connection which versions it speaks, and remembers what the answers say of the whole cluster. */
import { KafkaJSServerDoesNotSupportApiKey } from '../common/errors.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import { ApiVersions, Metadata, type ApiVersionsResponse } from '../protocol/messages.js'
import type { Channel } from './contract.js'

export type VersionRanges = ReadonlyMap<number, { minVersion: number; maxVersion: number }>

/** The first version that tells of features. Version 4 adds nothing we need, and Event Hubs has hung up on it. */
const USUAL_VERSION = 3
/** The first version in which a broker checks that it is the one we meant to reach (KIP-1242). */
const CHECKING_VERSION = 5
/** A service that has hung up this often on a second ApiVersions, and never answered one, is not asked again. */
const MAX_LOST_CHECKS = 3
/** Vote, by which KRaft's controllers elect their leader. A broker's listener does not offer it. */
const VOTE_API_KEY = 52

const { name, version } = require('../../package.json') as { name: string; version: string }
/** Brokers refuse any other character. */
const SOFTWARE = { clientSoftwareName: name, clientSoftwareVersion: version.replace(/[^a-z0-9.-]/gi, '-') }

export class Negotiator {
  #clusterId: string | null = null
  /** The version to open with, going by the last broker's answer. */
  #preferredVersion = USUAL_VERSION
  /** A version that this cluster has answered: a hang-up on it has some other cause. */
  #provenVersion = 0
  /** Checks after a login that got no answer. -Infinity once one has. */
  #lostChecks = 0
  #featuresEpoch = -1n
  #features = new Map<string, number>()

  featureLevel(feature: string): number {
    return this.#features.get(feature) ?? 0
  }

  /** Null while it is not known. */
  setClusterId(clusterId: string | null): void {
    if (this.#clusterId !== null && clusterId !== this.#clusterId) this.forgetAnswers()
    this.#clusterId = clusterId
  }

  /** For when the answers may have come from another cluster, which has its own versions and feature epochs. */
  forgetAnswers(): void {
    this.#featuresEpoch = -1n
    this.#preferredVersion = USUAL_VERSION
    this.#provenVersion = this.#lostChecks = 0
  }

  /**
   * `hangUps` counts this broker's connections in a row that were lost at this step, which is how some services refuse
   * a version. If this one is lost too, `done` is not called.
   */
  negotiate(channel: Channel, hangUps: number, done: (result: VersionRanges | Error) => void): void {
    const fallbacks = [this.#preferredVersion, USUAL_VERSION, 0]
    const opening = Math.max(fallbacks[hangUps % fallbacks.length], this.#provenVersion)
    this.#ask(channel, Math.min(opening, this.#preferredVersion), done)
  }

  /** Whether the broker itself can tell if it is the one that we meant to reach. */
  canCheck(channel: Channel): boolean {
    return this.#provenVersion >= CHECKING_VERSION && channel.versionOf(ApiVersions) >= CHECKING_VERSION
  }

  /**
   * Before a login, a SASL listener answers ApiVersions without looking at whom we meant to reach, so it is asked again
   * afterwards. If the connection is lost, `done` is not called.
   */
  checkIdentity(channel: Channel, done: (error: Error | null) => void): void {
    const expected = this.#expectedOf(channel)
    if (!expected || !this.canCheck(channel) || this.#lostChecks >= MAX_LOST_CHECKS) return done(null)
    const onResponse = ({ errorCode }: ApiVersionsResponse): void => {
      this.#lostChecks = -Infinity
      done(errorCode === ErrorCode.REBOOTSTRAP_REQUIRED ? protocolError(errorCode) : null)
    }
    const onFailure = (): void => void this.#lostChecks++
    channel.send(ApiVersions, CHECKING_VERSION, { ...SOFTWARE, ...expected }, { onResponse, onFailure })
  }

  /** Null for a bootstrap address, which may lead to any broker. */
  #expectedOf({ nodeId }: Channel): { clusterId: string; nodeId: number } | null {
    return nodeId >= 0 && this.#clusterId !== null ? { clusterId: this.#clusterId, nodeId } : null
  }

  #ask(channel: Channel, asked: number, done: (result: VersionRanges | Error) => void): void {
    const expected = this.#expectedOf(channel)
    const onResponse = (response: ApiVersionsResponse): void => {
      const ranges: VersionRanges = new Map(response.apiKeys.map((range) => [range.apiKey, range]))
      const offered = ranges.get(ApiVersions.key)?.maxVersion
      if (response.errorCode === ErrorCode.UNSUPPORTED_VERSION && asked > 0) {
        return this.#ask(channel, usable(Math.min(offered ?? 0, asked - 1)), done)
      }
      if (response.errorCode !== ErrorCode.NONE) return done(protocolError(response.errorCode))
      if (ranges.has(VOTE_API_KEY) && !ranges.has(Metadata.key)) return done(controllerError(channel))
      this.#preferredVersion = usable(offered ?? asked)
      this.#provenVersion = Math.max(this.#provenVersion, asked)
      if (response.finalizedFeaturesEpoch > this.#featuresEpoch) {
        this.#featuresEpoch = response.finalizedFeaturesEpoch
        this.#features = new Map(response.finalizedFeatures.map((feature) => [feature.name, feature.maxVersionLevel]))
      }
      done(ranges)
    }
    channel.send(ApiVersions, asked, { ...SOFTWARE, ...expected }, { onResponse, onFailure() {} })
  }
}

function controllerError({ address }: Channel): Error {
  return new KafkaJSServerDoesNotSupportApiKey(
    `${address} is the listener of a KRaft controller, which serves no clients. Give "brokers" the port of a broker's listener`,
    { apiKey: Metadata.key, apiName: Metadata.name },
  )
}

function usable(maxVersion: number): number {
  return maxVersion >= CHECKING_VERSION ? CHECKING_VERSION : Math.max(Math.min(maxVersion, USUAL_VERSION), 0)
}
