// One turn: what the user said or called, or an update, and all that came of it.

import { audience } from "../base/audience.js";
import { number } from "../base/format.js";
import { pretty } from "../base/json.js";
import { t } from "../base/look.js";
import { html, memo, singleClick, useErrorBoundary } from "../base/view.js";
import { CodeBlock } from "../widgets/blocks.js";
import { CopyButton } from "../widgets/copy.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { InlineEditor, useEditing } from "../widgets/inline-editor.js";
import { Markdown } from "../widgets/markdown.js";
import { Attachments } from "./attachments.js";
import { CallCard } from "./call-card.js";
import { attachmentsOf, canBeRated, contentOf, originOf, reasoningOf, stepsOf, textOf, updateOf } from "./messages.js";
import { Rating } from "./rating.js";
import { Update } from "./update.js";
import { VersionSwitch } from "./versions.js";

/** Only the last turn is given `live`, the conversation's state, so the others are drawn once. */
export const Turn = memo((props) => {
  // A tool or a middleware can store any shape of message, and one odd turn must not take the thread with it.
  const [error] = useErrorBoundary((caught) => reportError(caught));
  return html`
    <article class="turn">
      ${error ? html`<${Undrawable} messages=${props.messages} />` : html`<${Content} ...${props} />`}
    </article>
  `;
});

function Undrawable({ messages }) {
  if (audience.isCustomer) return html`<p class="muted">${t("undrawable")}</p>`;
  return html`<${CodeBlock} caption="JSON" code=${pretty(messages)} />`;
}

/** `held`: staff hold the thread. `isFixed`: its first message cannot be edited or sent again. */
function Content({ messages, live, versions, conversation, reviews, laterCalls = [], held, isFixed, settling, ratings }) {
  const [first] = messages;
  const direct = originOf(first) === "call";
  const streaming = live?.replies.filter((reply) => !messages.some(({ id }) => id === reply.id)) ?? [];
  // A direct call ends with a notice that only repeats its result.
  const steps = stepsOf([...messages, ...streaming]).filter(({ reply }) => !(direct && originOf(reply) === "notice"));
  const answer = steps
    .map(({ reply }) => textOf(reply))
    .filter(Boolean)
    .join("\n\n");
  const settled = !live || !(live.running || live.sending || live.interrupts.length || live.unfinished);
  const rated = ratings && messages.findLast(canBeRated);

  return html`
    ${first.type === "human" && html`<${UserMessage} message=${first} conversation=${conversation} held=${held} isFixed=${isFixed} />`}
    ${first.type === "update" && html`<${Update} update=${updateOf(first)} />`}
    ${direct && html`<p class="direct"><${Icon} name="play" />${t("calledDirectly")}</p>`}
    ${versions && html`<${VersionSwitch} versions=${versions} conversation=${conversation} />`}
    ${steps.map(({ reply, results }, at) => {
      const isLast = at === steps.length - 1;
      return html`
        <div class="step" key=${at}>
          <${Reply} reply=${reply} />
          ${reply.tool_calls?.map(
            (call) => html`
              <${CallCard} key=${call.id} call=${call} result=${results.get(call.id)} conversation=${conversation}
                laterCalls=${laterCalls.filter(({ replyId, callId }) => replyId === reply.id && callId === call.id)}
                reviews=${reviews} held=${held} settling=${settling} live=${isLast ? live : null} isAnswer=${isLast && (direct || settled)} />
            `,
          )}
        </div>
      `;
    })}
    ${
      settled &&
      !direct &&
      steps.length > 0 &&
      html`
      <div class="actions">
        ${answer && html`<${CopyButton} label=${t("copyAnswer")} text=${() => answer} />`}
        ${
          live &&
          !conversation.isReadOnly &&
          first.type === "human" &&
          !isFixed &&
          html`<${IconButton} icon="refresh-cw" label=${t("regenerate")} ...${whileHeld(held)}
          onClick=${singleClick(() => held || conversation.regenerate())} />`
        }
        ${rated && html`<${Rating} key=${rated.id} messageId=${rated.id} ratings=${ratings} />`}
        <${Tokens} replies=${steps.map(({ reply }) => reply)} />
      </div>
    `
    }
  `;
}

const whileHeld = (held) => held && { "aria-disabled": true, title: t("heldWhy") };

function UserMessage({ message, conversation, held, isFixed }) {
  const { editing, opener, open, close } = useEditing();
  const text = textOf(message);
  const attachments = attachmentsOf(message);
  if (editing) return html`<${MessageEditor} message=${message} conversation=${conversation} onClose=${close} />`;
  return html`
    ${attachments.length > 0 && html`<${Attachments} blocks=${attachments} />`}
    <div class="said">
      <${IconButton} ref=${opener} kind="idle-only" icon="pencil" label=${t("editMessage")} onClick=${() => held || open()}
        hidden=${conversation.isReadOnly || isFixed} ...${whileHeld(held)} />
      ${text && html`<p class="bubble"><span class="unseen">${t("you")}</span>${text}</p>`}
    </div>
  `;
}

/** The turn leaves the page as the edit is sent. If it is refused, the words go to the composer. */
export function MessageEditor({ message, conversation, onClose }) {
  const onSave = async (edited) => conversation.replace(message, contentOf(edited, attachmentsOf(message)));
  return html`<${InlineEditor} label=${t("editMessage")} initial=${textOf(message)} action=${t("send")}
    onSave=${onSave} onClose=${onClose} onDisplaced=${(text) => conversation.rescue(text)} />`;
}

function Reply({ reply }) {
  const [text, reasoning] = [textOf(reply), reasoningOf(reply)];
  if (originOf(reply) === "notice") return html`<div class="callout"><${Icon} name="info" /><p>${text}</p></div>`;
  return html`
    ${
      reasoning.trim() &&
      !audience.isCustomer &&
      html`
      <details class="reasoning">
        <summary><${Icon} name="chevron-right" />${t("reasoning")}</summary>
        <p>${reasoning.trim()}</p>
      </details>
    `
    }
    ${text && html`<${Markdown} text=${text} />`}
  `;
}

function Tokens({ replies }) {
  const sum = (read) => replies.reduce((total, reply) => total + (read(reply.usage_metadata ?? {}) ?? 0), 0);
  const [all, cached] = [sum((usage) => usage.total_tokens), sum((usage) => usage.input_token_details?.cache_read)];
  if (!all || audience.isCustomer) return null;
  return html`<span class="hint tokens">${t("turnTokens", { all: number(all), cached: number(cached) })}</span>`;
}
