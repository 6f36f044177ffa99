/** One listener for each abort signal, however many producers wait on it, so that Node warns of no leak. */

const reactions = new WeakMap<AbortSignal, Set<() => void>>()

function react({ target }: Event): void {
  for (const reaction of reactions.get(target as AbortSignal) ?? []) reaction()
}

/** For a signal that is not aborted yet. Returns the function that stops listening. */
export function onAbort(signal: AbortSignal, reaction: () => void): () => void {
  const waiting = reactions.get(signal) ?? new Set()
  reactions.set(signal, waiting)
  if (waiting.size === 0) signal.addEventListener('abort', react)
  waiting.add(reaction)
  return () => {
    try {
      if (waiting.delete(reaction) && waiting.size === 0) signal.removeEventListener('abort', react)
    } catch {
      // A stubbed signal must not fail the other calls of a batch. Its listener has nothing left to do.
    }
  }
}
