// The other versions of a turn. Each edit or regenerate leaves a branch of the thread, and a switch leads to it.

import { api, path } from "../api/client.js";
import { t } from "../base/look.js";
import { useFetched } from "../base/requests.js";
import { html, useMemo, useState } from "../base/view.js";
import { IconButton } from "../widgets/icon.js";

const MOST_BRANCHES = 50;

/** By the id of a turn's first message: the `tips` of the branches that differ there, and the shown one's `position`. */
export function useVersions(conversation, state, turns) {
  const [known] = useState(() => new Map());
  const { checkpointId, version } = state;
  const isAtRest = Boolean(checkpointId) && !conversation.busy;
  const { data: branches } = useFetched(
    async () => (isAtRest ? readBranches(conversation.id, known) : []),
    [checkpointId, isAtRest],
  );
  const shownTip = version?.checkpointId ?? checkpointId;
  return useMemo(() => versionsOf(turns, shownTip, branches ?? []), [turns, shownTip, branches]);
}

async function readBranches(threadId, known) {
  const all = await api.get(path`threads/${threadId}/branches`);
  if (all.length < 2) return [];
  const newest = all.toSorted().slice(-MOST_BRANCHES);
  const tips = all.filter((tip) => newest.includes(tip));
  for (const tip of tips.filter((each) => !known.has(each))) {
    known.set(tip, (await api.get(path`threads/${threadId}/state/${tip}?select=message_ids`)).message_ids);
  }
  return tips.map((tip) => ({ tip, ids: known.get(tip) }));
}

function versionsOf(turns, shownTip, branches) {
  const shownAt = branches.findIndex(({ tip }) => tip === shownTip);
  if (shownAt < 0) return new Map();
  const shown = turns.flatMap((turn) => turn.map(({ id }) => ({ id, turnId: turn[0].id })));
  const others = branches.map((branch, at) => ({ ...branch, at, ...parting(shown, branch.ids) }));

  const found = new Map();
  for (const [turnId, here] of Map.groupBy(others.filter(({ way }) => way), (branch) => branch.turnId)) {
    // Branches that go the same way from here are one version, which the newest of them stands for.
    const ways = [...Map.groupBy(here, ({ way }) => way).values()];
    const tips = ways.map((same) => same.map(({ tip }) => tip).sort().at(-1));
    const position = ways.filter(([first]) => first.at < shownAt).length;
    found.set(turnId, { tips: tips.toSpliced(position, 0, shownTip), position });
  }
  return found;
}

/** The shown turn in which a branch first differs, and the `way` that it goes there. Null if it has nothing new. */
function parting(shown, ids) {
  let at = 0;
  while (at < ids.length && ids[at] === shown[at]?.id) at++;
  const endsBetweenTurns = at === ids.length && (at === shown.length || shown[at].id === shown[at].turnId);
  if (endsBetweenTurns || !shown.length) return null;
  return { turnId: (shown[at] ?? shown.at(-1)).turnId, way: `${at} ${ids[at]}` };
}

export function VersionSwitch({ versions: { tips, position }, conversation }) {
  const step = (by, icon, name) => {
    const tip = tips[position + by];
    return html`<${IconButton} icon=${icon} label=${t(name)} data-step=${name} aria-disabled=${!tip}
      onClick=${() => tip && go(tip, name)} />`;
  };

  // The other version is another turn, with a switch of its own, so the focus has to be taken there.
  async function go(tip, name) {
    const place = [...document.querySelectorAll(".turn")].indexOf(document.activeElement.closest(".turn"));
    await conversation.showVersion(tip);
    setTimeout(() => document.querySelectorAll(".turn")[place]?.querySelector(`[data-step=${name}]`)?.focus());
  }

  return html`
    <div class="versions idle-only" role="group" aria-label=${t("version", { n: position + 1, all: tips.length })}>
      ${step(-1, "chevron-left", "previousVersion")}
      <span class="hint">${position + 1} / ${tips.length}</span>
      ${step(1, "chevron-right", "nextVersion")}
    </div>
  `;
}

/** The state as the transcript draws it. Nothing is pending or running on a branch that the thread has left. */
export function asShown(state) {
  if (!state.version) return state;
  const { messages, callOutcomes } = state.version;
  const atRest = { interrupts: [], replies: [], approvals: {}, unfinished: false, lastEntered: Infinity };
  const failure = state.failure?.retry ? state.failure : null; // one with no retry of its own is the latest run's
  return { ...state, ...atRest, messages, callOutcomes, failure };
}
