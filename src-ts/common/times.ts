/** The core's fixed times, in milliseconds, each with the reason for its value. Users set the others through options. */

/** Records share their batch's deadline, so a call that joined a batch older than this would lose too much of its time. */
export const MAX_BATCH_OPEN_MS = 1000

/** Old metadata mostly still holds, so a call waits no longer than a distant round trip for a refresh. */
export const REFRESH_WAIT_MS = 250

/** How long a call may hold up one of its topics for another: enough for a lookup, and well within isolation's second. */
export const TOPICS_TOGETHER_MS = 500

/** A broker that has owed a reply or a connection for this long gets none of the memory that is kept for healthy partitions. */
export const SILENT_BROKER_MS = 1000

/** After this long without an acknowledgement a leader may have forgotten the producer, so pipelining must be earned again. */
export const PIPELINING_PROOF_MS = 60_000

/** Brokers forget an idle producer after a day by default, and hardly any is set to less than this. */
export const PRODUCER_REMEMBERED_MS = 600_000

/** A refused producer id, or a topic that takes no sequences, is tried again this often: permissions do get granted. */
export const ASK_FOR_SEQUENCES_AGAIN_MS = 30_000

/** A size that a broker has refused is not offered again for this long, after which its limit may have been raised. */
export const SIZE_REFUSAL_MS = 60_000

/** The pacer tests a wider window this often: rarely enough to stay out of p99, and four times within a second. */
export const PACER_PROBE_MS = 250

/** A program that logs to Kafka makes a failed `write()` of each log line, so those are logged no more often than this. */
export const WRITE_FAILURE_LOG_MS = 1000
/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1
