/**
 * The public exports. Each is a plain, assignable property, as in KafkaJS, and is spelt out so that Node can find its
 * name for ES modules. What is KafkaJS's own comes from the small file that defines it: its entry point loads them all.
 */
import type * as declared from '../index.js'
import * as codecs from './kafkajs/codecs.js'
import * as client from './kafkajs/kafka.js'
import * as errors from './common/errors.js'
import * as tracers from './kafkajs/tracers.js'
import * as logger from './common/logger.js'
import * as partitioners from './partitioners/index.js'
import * as serializers from './calls/built-in-serializers.js'

type Declared = typeof declared

/** The class passes through the lookalike that tracers hook. `npm run build:ts` writes that, and `tsc` alone does not. */
export const Kafka: typeof client.Kafka = tracers.IS_BUILT
  ? tracers.rememberHookedClass(require('./node_modules/kafkajs/index.js').Kafka)
  : client.Kafka

export const { Partitioners } = partitioners
export const { Serializers } = serializers
export const { CompressionTypes, CompressionCodecs } = codecs
export const { logLevel } = logger
export const { isSendFailure } = errors

export const fromProperties: Declared['fromProperties'] = (source, options) =>
  (require('./properties/index.js') as Pick<Declared, 'fromProperties'>).fromProperties(source, options)

export const PartitionAssigners: Declared['PartitionAssigners'] = require('kafkajs-upstream/src/consumer/assigners')
export const AssignerProtocol: Declared['AssignerProtocol'] = require('kafkajs-upstream/src/consumer/assignerProtocol')
export const ConfigResourceTypes: Declared['ConfigResourceTypes'] = require('kafkajs-upstream/src/protocol/configResourceTypes')
export const ConfigSource: Declared['ConfigSource'] = require('kafkajs-upstream/src/protocol/configSource')
export const AclResourceTypes: Declared['AclResourceTypes'] = require('kafkajs-upstream/src/protocol/aclResourceTypes')
export const AclOperationTypes: Declared['AclOperationTypes'] = require('kafkajs-upstream/src/protocol/aclOperationTypes')
export const AclPermissionTypes: Declared['AclPermissionTypes'] = require('kafkajs-upstream/src/protocol/aclPermissionTypes')
export const ResourcePatternTypes: Declared['ResourcePatternTypes'] = require('kafkajs-upstream/src/protocol/resourcePatternTypes')

export const {
  KafkaJSAggregateError,
  KafkaJSAlterPartitionReassignmentsError,
  KafkaJSBrokerNotFound,
  KafkaJSConnectionClosedError,
  KafkaJSConnectionError,
  KafkaJSCreateTopicError,
  KafkaJSDeleteGroupsError,
  KafkaJSDeleteTopicRecordsError,
  KafkaJSError,
  KafkaJSFetcherRebalanceError,
  KafkaJSGroupCoordinatorNotFound,
  KafkaJSInvalidLongError,
  KafkaJSInvalidVarIntError,
  KafkaJSInvariantViolation,
  KafkaJSLockTimeout,
  KafkaJSMemberIdRequired,
  KafkaJSMetadataNotLoaded,
  KafkaJSNoBrokerAvailableError,
  KafkaJSNonRetriableError,
  KafkaJSNotImplemented,
  KafkaJSNumberOfRetriesExceeded,
  KafkaJSOffsetOutOfRange,
  KafkaJSPartialMessageError,
  KafkaJSProtocolError,
  KafkaJSRequestTimeoutError,
  KafkaJSSASLAuthenticationError,
  KafkaJSServerDoesNotSupportApiKey,
  KafkaJSStaleTopicMetadataAssignment,
  KafkaJSTimeout,
  KafkaJSTopicMetadataNotLoaded,
  KafkaJSUnsupportedMagicByteInMessageSet,
} = require('kafkajs-upstream/src/errors') as Declared

// Some loaders take a default import from this property and some take the module itself, so the two are one object.
Object.defineProperty(module.exports, 'default', { value: module.exports, writable: true, configurable: true })
