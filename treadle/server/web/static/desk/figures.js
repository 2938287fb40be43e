// What each figure of the overview is made of, and how it is put in words.

import { cost, money, number } from "../base/format.js";
import { lengthOfTime, say } from "./words.js";

/**
 * A figure's functions take a `part` of it, as the server sums that up for one bar, one thread or the whole period.
 * `series` are a bar's layers from the bottom up, and `scale` writes a height. `headline` is the part in a word or two,
 * which `detail` adds to. `ofThread` is for a list of threads, which is in that order.
 */
const COUNT = {
  series: { events: (part) => part.count },
  scale: (value) => number(value),
  headline: (part) => number(part.count),
  ofThread: (part) => say("times", { n: number(part.count) }),
};

const WAIT = {
  series: { median: (part) => part.median, p95: (part) => part.p95 - part.median },
  scale: lengthOfTime,
  headline: (part) => lengthOfTime(part.median),
  detail: (part) => say("waitDetail", { p95: lengthOfTime(part.p95), n: number(part.count) }),
  ofThread: (part) => lengthOfTime(part.longest),
};

const costOf = ({ known, unpriced }, currency) => cost({ amount: unpriced ? null : known, known: known ?? 0, currency });

const COST = {
  series: { known: (part) => part.known ?? 0 },
  isPartlyUnknown: (part) => part.unpriced > 0,
  scale: money,
  headline: costOf,
  detail: ({ count, unpriced }) => say(unpriced ? "unpricedDetail" : "costDetail", { n: number(count), unpriced: number(unpriced) }),
  ofThread: costOf,
};

const scores = ({ good, bad }) => say("scores", { good: number(good), bad: number(bad) });

const RATINGS = {
  series: { bad: (part) => part.bad, good: (part) => part.good },
  scale: (value) => number(value),
  headline: ({ good, count }) => say("shareGood", { share: number(good / count, { style: "percent" }) }),
  detail: scores,
  ofThread: scores,
};

/** Those that are about calls open a thread at its timeline. */
export const FIGURES = {
  turns: COUNT,
  errors: { ...COUNT, opensTimeline: true },
  cost: { ...COST, opensTimeline: true },
  ratings: RATINGS,
  queue: { ...WAIT, opensTimeline: true },
  answer: { ...WAIT, opensTimeline: true },
  approver: WAIT,
  staff: WAIT,
  tools: { ...COUNT, opensTimeline: true },
};
