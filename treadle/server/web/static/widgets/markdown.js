// Markdown from a model. Raw HTML stays text, what is left is sanitised, and no image is ever loaded.

import { look, t } from "../base/look.js";
import { h, html, useMemo } from "../base/view.js";
import DOMPurify from "../vendor/dompurify/purify.js";
import cjkFriendly from "../vendor/markdown-it-cjk-friendly/index.js";
import MarkdownIt from "../vendor/markdown-it/markdown-it.js";
import { CodeBlock, rowCount, TableBlock } from "./blocks.js";
import { Formula, formulas } from "./formula.js";
import { Icon } from "./icon.js";

// Without the plugin, CommonMark leaves the stars in **注意：**这里.
const parser = new MarkdownIt({ html: false, linkify: true, breaks: true }).use(cjkFriendly).use(formulas);
parser.linkify.set({ fuzzyLink: false }); // or setup.py would be a link

parser.renderer.rules.image = (tokens, at) => {
  const { escapeHtml } = parser.utils;
  return `<a class="image" href="${escapeHtml(tokens[at].attrGet("src"))}">${escapeHtml(tokens[at].content)}</a>`;
};
// The parser aligns a column with an inline style, which the page's policy forbids.
parser.renderer.rules.th_open = parser.renderer.rules.td_open = (tokens, at) =>
  `<${tokens[at].tag} class="${tokens[at].attrGet("style")?.replace("text-align:", "align-") ?? ""}">`;

const ALLOWED = {
  ALLOWED_TAGS: "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s strong table tbody td th thead tr ul".split(
    " ",
  ),
  ALLOWED_ATTR: ["class", "href", "start"],
  ADD_URI_SAFE_ATTR: ["start"],
  ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:)/i,
  RETURN_DOM_FRAGMENT: true,
};

export function Markdown({ text }) {
  const content = useMemo(
    () => childrenOf(DOMPurify.sanitize(parser.render(text), ALLOWED)),
    [text, look.state.language],
  );
  return html`<div class="markdown">${content}</div>`;
}

/** A link that leaves the page. Its tooltip is where it leads, whatever its words say. */
export function Link({ href, children }) {
  if (!ALLOWED.ALLOWED_URI_REGEXP.test(href)) return children;
  return html`<a href=${href} title=${href} target="_blank" rel="noopener noreferrer">${children}</a>`;
}

// As Preact's nodes, so that a growing reply is patched, and a selection in it survives.
const childrenOf = (parent) => [...parent.childNodes].map(converted);

function converted(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  if (node.classList.contains("formula")) {
    return h(Formula, { tex: node.textContent, isDisplayed: node.classList.contains("displayed") });
  }
  switch (node.localName) {
    case "pre":
      return h(CodeBlock, {
        caption: node.firstElementChild?.className.replace("language-", ""),
        code: node.textContent.replace(/\n$/, ""),
      });
    case "table":
      return h(TableBlock, { caption: rowCount(node.rows.length - 1) }, childrenOf(node));
    case "a": {
      const image = node.className === "image" && [h(Icon, { name: "image-off" }), t("imageNotLoaded"), " "];
      return h(Link, { href: node.getAttribute("href") }, image, childrenOf(node));
    }
    default: {
      const tag = node.localName === "h1" ? "h2" : node.localName; // the page has its own
      return h(
        tag,
        { class: node.className || undefined, start: node.getAttribute("start") ?? undefined },
        childrenOf(node),
      );
    }
  }
}
