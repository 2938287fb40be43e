// An update in the transcript. It is never drawn as the user's words, or as the assistant's.

import { toolTitle } from "../base/audience.js";
import { moment } from "../base/format.js";
import { visible } from "../base/json.js";
import { t } from "../base/look.js";
import { STRINGS } from "../base/strings.js";
import { html } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { undoOutcome } from "../widgets/outcome.js";
import { handoffOf } from "./updates.js";

export function Update({ update }) {
  const { kind, author, text, created_at: at } = update;
  const time = html`<time class="hint" datetime=${at}>${moment(at)}</time>`;
  if (kind === "reminder") {
    return html`
      <div class="staff-reply" role="group" aria-label=${t("reminder")}>
        <p class="staff-head"><span class="tag">${t("reminder")}</span>${time}</p>
        <p class="staff-words" dir="auto">${text}</p>
      </div>
    `;
  }
  if (kind !== "staff") return html`<p class="update-notice"><span>${noticeOf(update)}</span>${time}</p>`;
  return html`
    <div class="staff-reply" role="group" aria-label=${t("staff")}>
      <p class="staff-head"><span class="tag">${t("staff")}</span><bdi>${visible(author ?? "")}</bdi>${time}</p>
      <p class="staff-words">${text}</p>
    </div>
  `;
}

/** An update in the reader's language. Its own text is English, and serves for a kind that the page does not know. */
export function noticeOf({ kind, text, data }) {
  if (kind === "staff") return t("staffSaid", { text });
  if (kind === "handoff" && `handoff.${data.event}` in STRINGS) return t(`handoff.${data.event}`);
  if (kind === "reminder") return t("reminded", { text });
  if (kind === "stopped") return data.text ? t("reminderStopped", { text: data.text }) : t("scheduleStopped");
  const outcome = kind === "undo" ? undoOutcome(data.outcome) : data?.outcome;
  if (["approval", "result", "undo"].includes(kind) && `outcome.${outcome}` in STRINGS) {
    return t("callEnded", { name: visible(toolTitle(data.name)), outcome: t(`outcome.${outcome}`) });
  }
  return text;
}

export function HandoffBanner({ state }) {
  const event = handoffOf(state);
  if (event !== "taken" && event !== "requested") return null;
  return html`
    <div class="column handoff-banner">
      <div class="callout" role="note">
        <${Icon} name=${event === "taken" ? "info" : "clock"} />
        <p>${t(event === "taken" ? "heldBanner" : "awaitsStaffBanner")}</p>
      </div>
    </div>
  `;
}
