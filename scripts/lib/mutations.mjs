// The rules that `npm run mutation-check` breaks. `text` must occur once in `file`, and `violation` matches a line of
// the simulation's report: a mutation that only makes the producer crash shows nothing about the audit. `flags` are for
// the simulation.

const LOSS = /^(written is in the log|the offset is the one reported|no other producer's record is lost):/
const LOST_STATE = ['--lost-state']

export const MUTATIONS = [
  {
    title: 'stamp a batch anew that may have been written',
    file: 'src-ts/sender/sequences.ts',
    text: 'batch.mayBeWritten || batch.ack !== null',
    replacement: 'batch.ack !== null',
    violation: /^(no duplicate|a batch in doubt keeps its stamp):/,
  },
  {
    title: 'free memory while a socket holds it',
    file: 'src-ts/accumulator/buffer-pool.ts',
    text: 'if (batch.readers > 0) return',
    replacement: "if (batch.readers < 0 || (batch.readers > 0 && batch.state !== 'sealed')) return; batch.readers = 0",
    violation: /^bytes arrive as they were written:/,
  },
  {
    title: 'reuse the sequences of a failed batch',
    file: 'src-ts/sender/partition-sequence.ts',
    text: "if (this.#gap !== 'abandoned')",
    replacement: 'this.#position = stamp.position; if (false)',
    violation: /^a sequence is given once:/,
  },
  {
    title: 'send a second batch before the first is acknowledged',
    file: 'src-ts/sender/sequences.ts',
    text: '!sequence.allowsPipelining(leader.leader, leader.leaderEpoch, realMs)',
    replacement: 'false',
    violation: /^(no failure without a cause|records keep their order):/,
  },
  {
    title: 'call an unanswered batch not-written',
    file: 'src-ts/accumulator/producer-batch.ts',
    text: 'if (uncertainty > this.uncertainty)',
    replacement: 'if (uncertainty > this.uncertainty && uncertainty !== Uncertainty.Unanswered)',
    violation: /^not-written is absent:/,
  },
  {
    title: 'commit after a failed send',
    file: 'src-ts/transactions/transaction-manager.ts',
    text: 'if (transaction.spoil(cause))',
    replacement: 'if (cause === null && transaction.spoil(cause))',
    violation: /^(a failed send stops the commit|a commit is whole):/,
  },
  {
    title: 'keep the producer id when a topic has a new id',
    file: 'src-ts/producer/assembly.ts',
    text: 'onTopicLost: () => this.idempotentId.discard()',
    replacement: 'onTopicLost() {}',
    violation: LOSS,
    flags: LOST_STATE,
  },
  {
    title: 'keep the producer id when no known topic could show a wipe',
    file: 'src-ts/sender/idempotent-producer-id.ts',
    text: '!metadata.knowsAnyTopic',
    replacement: 'false',
    violation: LOSS,
    flags: LOST_STATE,
  },
  {
    title: 'keep the old stamps for a topic that has a new id',
    file: 'src-ts/sender/sequences.ts',
    text: 'sequence.rejection = TOPIC_RECREATED',
    replacement: 'void TOPIC_RECREATED',
    violation: LOSS,
    flags: LOST_STATE,
  },
  {
    title: 'send on a new connection before metadata could show a wipe',
    file: 'src-ts/sender/in-flight-requests.ts',
    text: 'this.#metadata.lostConnectionsAtUpdate < traffic.lostConnectionsBefore',
    replacement: 'false',
    violation: LOSS,
    flags: LOST_STATE,
  },
  {
    title: 'believe an offset that goes back',
    file: 'src-ts/sender/complete-batch.ts',
    text: 'sequence.goesBack(stamp, result.baseOffset)',
    replacement: 'false',
    violation: LOSS,
    flags: LOST_STATE,
  },
  {
    title: 'start from the first epoch when an old producer id is granted again',
    file: 'src-ts/sender/idempotent-producer-id.ts',
    text: 'this.#lastEpochs.get(producerId) ?? -1',
    replacement: '-1',
    violation: /^a sequence is given once:/,
    flags: LOST_STATE,
  },
  {
    title: 'follow another cluster by default',
    file: 'src-ts/network/known-cluster.ts',
    text: "this.#options.clusterId === 'any' && (",
    replacement: '(',
    violation: /^a record stays with its cluster:/,
    flags: LOST_STATE,
  },
  {
    title: "keep the plain sends' batches when following another cluster",
    file: 'src-ts/producer/assembly.ts',
    text: 'of this.senders) sequences.loseAll()',
    replacement: 'of this.senders.slice(1)) sequences.loseAll()',
    violation: /^a record is in one cluster:/,
    flags: LOST_STATE,
  },
  {
    title: 'send a batch without a sequence again that may be written',
    file: 'src-ts/sender/complete-batch.ts',
    text: '|| allowsDuplicates) return false',
    replacement: '|| true) return false',
    violation: /^no duplicate:/,
  },
  {
    title: 'fail plain sends on error 49',
    file: 'src-ts/sender/complete-batch.ts',
    text: "action === 'resequence' || isIdForgotten",
    replacement: "action === 'resequence'",
    violation: /^no failure without a cause:/,
  },
]
