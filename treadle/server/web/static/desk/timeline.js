// A thread's runs, the newest first, each with its requests to models and its calls of tools on one scale of time.

import { cost, moment, number } from "../base/format.js";
import { visible } from "../base/json.js";
import { t } from "../base/look.js";
import { useStore } from "../base/store.js";
import { html, useLayoutEffect, useRef, useState } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";
import { Polled } from "./polled.js";
import { lengthOfTime, say } from "./words.js";

const PAGE = 20;
const LONGEST_REQUEST = 1000;

/** Each result's icon, and the outcome whose colour it has. */
const LOOKS = {
  succeeded: ["circle-check", "succeeded"],
  failed: ["circle-x", "failed"],
  missing: ["circle-x", "failed"],
  invalid: ["circle-x", "failed"],
  unknown: ["circle-question-mark", "unknown"],
  paused: ["shield-check", "pending"],
  waiting: ["clock", "waiting"],
  queued: ["clock", "queued"],
  replayed: ["refresh-cw", ""],
  refused: ["ban", ""],
  rejected: ["ban", ""],
  cancelled: ["ban", ""],
};

export function Timeline({ url }) {
  const [wanted, setWanted] = useState(PAGE);
  const [polled, setPolled] = useState(() => pollFor(url, wanted));
  useLayoutEffect(() => polled.follow(), [polled]);
  const { data, error } = useStore(polled);
  const shown = useRef();
  const runs = (shown.current = data ?? shown.current);

  function more() {
    setWanted(wanted + PAGE);
    setPolled(pollFor(url, wanted + PAGE));
  }

  return html`
    <div class="timeline" role="region" aria-label=${say("timeline")} tabindex="0">
      <div class="stack">
        <${Problem} error=${error?.mayPass ? null : error} />
        ${runs?.length === 0 && html`<p class="empty">${say("noRuns")}</p>`}
        ${runs?.slice(0, wanted).map((run) => html`<${Run} run=${run} />`)}
        ${runs?.length > wanted && html`<button type="button" class="button quiet" onClick=${more}>${t("showMore")}</button>`}
      </div>
    </div>
  `;
}

const pollFor = (url, wanted) => new Polled(`${url}?limit=${Math.min(wanted + 1, LONGEST_REQUEST)}`);

const startOf = ({ started_at }) => Date.parse(started_at) / 1000;
const endOf = (each) => startOf(each) + (each.seconds ?? 0);

function costOf(requests, currency) {
  const known = requests.reduce((sum, request) => sum + (request.cost ?? 0), 0);
  return cost({ amount: requests.some((request) => request.cost === null) ? null : known, known, currency });
}

function Run({ run }) {
  // The run's own times are the database's, and its calls' are a worker's, so either may stick out.
  const start = Math.min(...[run, ...run.calls].map(startOf));
  const length = Math.max(...[run, ...run.calls].map(endOf)) - start || 1;
  const requests = run.calls.filter(({ kind }) => kind === "model");
  const facts = [
    run.queued_seconds !== null && say("queuedFor", { time: lengthOfTime(run.queued_seconds) }),
    run.seconds !== null && say("ranFor", { time: lengthOfTime(run.seconds) }),
    requests.length > 0 && say("costWas", { cost: costOf(requests, run.currency) }),
  ];
  const place = (call) => ({ left: `${(100 * (startOf(call) - start)) / length}%`, width: `${(100 * call.seconds) / length}%` });
  return html`
    <div class="run">
      <div class="run-head">
        <h3>${say(run.begins_turn ? "turn" : "otherRun")} · <time datetime=${run.started_at}>${moment(run.started_at)}</time></h3>
        <${Result} result=${run.result} />
        <p class="hint">${facts.filter(Boolean).join(" · ")}</p>
      </div>
      ${run.calls.length > 0 && html`<ol>${run.calls.map((call) => html`<${Call} call=${call} place=${place(call)} currency=${run.currency} />`)}</ol>`}
    </div>
  `;
}

function Call({ call, place, currency }) {
  const { kind, name, result, input_tokens: input, output_tokens: output, cached_tokens: cached } = call;
  const tokens = () => say("tokensOf", { input: number(input ?? 0), cached: number(cached ?? 0), output: number(output ?? 0) });
  return html`
    <li class="run-call of-${kind}">
      <span class="clipped">
        <span class="eyebrow">${say(`kind.${kind}`)}</span> ${name ? html`<code>${visible(name)}</code>` : kind === "tool" && say("inventedTool")}
      </span>
      <span class="track" aria-hidden="true"><i class=${LOOKS[result]?.[1] === "failed" ? "bad" : ""} style=${place} /></span>
      <span class="hint run-time">${lengthOfTime(call.seconds)}</span>
      <${Result} result=${result} />
      ${kind === "model" && html`<span class="hint run-spending">${tokens()} · ${say("costWas", { cost: costOf([call], currency) })}</span>`}
    </li>
  `;
}

function Result({ result }) {
  if (!Object.hasOwn(LOOKS, result)) return html`<span class="outcome">${result}</span>`; // A later release stored it.
  const [icon, colour] = LOOKS[result];
  return html`<span class="outcome ${colour}"><${Icon} name=${icon} />${say(`result.${result}`)}</span>`;
}
