/** The `Kafka` class: our producer, and KafkaJS's consumer and admin, behind one configuration and one logger. */
import type {
  Admin,
  AdminConfig,
  Consumer,
  KafkaConfig,
  Logger,
  WireConsumerConfig,
  WireProducer,
  WireProducerConfig,
} from '../../index.js'
import { Options } from '../config/options.js'
import { captureClient, delegatedOptions } from '../config/client.js'
import { clientSettings, producerSettings } from '../config/read-settings.js'
import { createLogger } from '../common/logger.js'
import { createProducer } from '../producer/producer.js'
import { userCodec } from './codecs.js'
import { createDelegate, type Delegate } from './delegate.js'
import type { LocalGroup } from './local-group.js'
import { showConsumer, showProducer } from './tracers.js'

interface State {
  config: KafkaConfig
  logger: Logger
  delegate: Delegate
  /** This client's consumers, by group id. */
  groups: Map<string, LocalGroup>
}

/** Holds a function, so that no inspection shows credentials; a `#private` field would fail behind a Proxy. */
const STATE = Symbol('state')

const NO_STATIC_MEMBERSHIP =
  'The consumer ignores "groupInstanceId": it is KafkaJS 2.2.4\'s, which has no static membership, so each restart rebalances the group'

/** A program that only produces loads neither. */
const transactionalConsumer = () =>
  require('./transactional-consumer.js') as typeof import('./transactional-consumer.js')
const patternRefresh = () => require('./pattern-refresh.js') as typeof import('./pattern-refresh.js')

export class Kafka {
  private readonly [STATE]: () => State

  constructor(given: KafkaConfig) {
    const config = captureClient(given)
    const logger = createLogger(config.logLevel, config.logCreator)
    const state = { config, logger, delegate: createDelegate(config, logger), groups: new Map() }
    this[STATE] = () => state
  }

  producer<K = string | Uint8Array, V = string | Uint8Array>(options?: WireProducerConfig<K, V>): WireProducer<K, V> {
    const { config, logger, delegate, groups } = this[STATE]()
    return showProducer(this, options, () =>
      createProducer<K, V>({
        client: clientSettings(config, logger),
        settings: producerSettings(config, options, logger),
        logger,
        userCodec,
        onOffsetsSent(offsets) {
          delegate.markCommitted(offsets.consumerGroupId, offsets.topics)
          groups.get(offsets.consumerGroupId)?.accepted(offsets)
        },
        offsetsOfConsumer: (given) => transactionalConsumer().offsetsOfConsumer(given, groups),
      }),
    )
  }

  consumer(options: WireConsumerConfig): Consumer {
    const { config, logger, delegate, groups } = this[STATE]()
    const consumer = delegate.client().consumer(delegatedOptions(config, options, 'consumer()'))
    const cluster = delegate.latestCluster()
    if ('groupInstanceId' in options && options.groupInstanceId != null) logger.warn(NO_STATIC_MEMBERSHIP)
    transactionalConsumer().prepareForTransactions(consumer, cluster, options.groupId, groups)
    const refreshMs = new Options(options, logger).durationMs('patternRefreshMs', 1)
    if (refreshMs !== undefined) patternRefresh().refreshPatterns(consumer, cluster, delegate.client(), refreshMs)
    return showConsumer(consumer, cluster)
  }

  admin(options?: AdminConfig): Admin {
    const { config, delegate } = this[STATE]()
    return delegate.client().admin(delegatedOptions(config, options, 'admin()'))
  }

  logger(): Logger {
    return this[STATE]().logger
  }
}
