// How a call stands. Each state has its own words and shape, and never relies on colour.

import { t } from "../base/look.js";
import { html } from "../base/view.js";
import { Icon } from "./icon.js";

const ICONS = {
  pending: "shield-check",
  review: "clock",
  cleared: "check",
  sending: "loader-circle",
  approved: "check",
  running: "loader-circle",
  open: "clock",
  succeeded: "circle-check",
  failed: "circle-x",
  unknown: "circle-question-mark",
  rejected: "ban",
  declined: "ban",
  expired: "clock",
  lapsed: "clock",
  refused: "ban",
  withdrawn: "ban",
  waiting: "clock",
  queued: "clock",
  background: "loader-circle",
  cancelled: "ban",
  undoing: "clock",
  undone: "refresh-cw",
  undoFailed: "triangle-exclamation-point",
  undoUnknown: "circle-question-mark",
};

const UNDO_OUTCOMES = { succeeded: "undone", failed: "undoFailed", unknown: "undoUnknown" };

/** How the undoing of a call stands, as an outcome of that call. */
export const undoOutcome = (outcome) => UNDO_OUTCOMES[outcome] ?? "undoing";

export const entryOutcome = ({ outcome, undo }) => (undo ? undoOutcome(undo.outcome) : outcome);

export function Outcome({ outcome }) {
  return html`<span class="outcome ${outcome}"><${Icon} name=${ICONS[outcome]} />${t(`outcome.${outcome}`)}</span>`;
}

/** The same, where a pending call may be waiting for someone else, and not "for you". */
export function CallOutcome({ outcome }) {
  if (outcome !== "pending") return html`<${Outcome} outcome=${outcome} />`;
  return html`<span class="outcome pending"><${Icon} name="shield-check" />${t("undecided")}</span>`;
}
