import { heading } from './prepare.mjs'

/** Prints a chaos run's counts and violations, a column for each mode, and returns whether it had no violation. */
export function printAudit({ plain, transactional }) {
  heading("What Java's consumer found")
  const [left, right] = [plain, transactional].map(({ counts, violations }) => ({ ...counts, ...violations }))
  const rows = Object.keys(left).map((name) => [name, { plain: left[name], transactional: right[name] }])
  console.table(Object.fromEntries(rows))
  return [plain, transactional].every(({ violations }) => Object.values(violations).every((n) => n === 0))
}
