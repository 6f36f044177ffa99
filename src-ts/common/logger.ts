/** The root logger. It is KafkaJS's own, so levels, namespaces, `KAFKAJS_LOG_LEVEL` and the line format are too. */
import type * as declared from '../../index.js'
import { messageOf } from './errors.js'

interface Loggers {
  LEVELS: typeof declared.logLevel
  createLogger(options: { level?: declared.logLevel; logCreator: declared.logCreator }): declared.Logger
}

const loggers = require('kafkajs-upstream/src/loggers') as Loggers
const logToConsole = require('kafkajs-upstream/src/loggers/console') as declared.logCreator

export const logLevel = loggers.LEVELS

/** Logging never throws: much of it happens in socket and timer callbacks, where a throw would end the process. */
export function createLogger(level?: declared.logLevel, logCreator?: declared.logCreator): declared.Logger {
  return loggers.createLogger({
    level,
    logCreator(effectiveLevel) {
      const log = (logCreator ?? logToConsole)(effectiveLevel)
      let warned = false
      // This still calls `log` at once. It awaits only to catch the rejection of a log function that is async.
      return async (entry) => {
        try {
          await log(entry)
        } catch (error) {
          if (!warned) process.emitWarning(`kafkawire lost a log entry: the log function threw "${messageOf(error)}"`)
          warned = true
        }
      }
    },
  })
}
