// This runs in the operator's site, as /bubble.js, which defines `settings` ahead of it.
// It adds the button, frames the chat when that is first opened, and passes it the site's tokens.

const script = document.currentScript;
const chatUrl = new URL("bubble", script.src);
const OPEN_KEY = `treadle-bubble-open:${chatUrl}`;
const SIGNED_OUT_STATUSES = [401, 403];

const language = settings.language ?? (/^zh/i.test(document.documentElement.lang || navigator.language) ? "zh" : "en");
const name = typeof settings.name === "string" ? settings.name : (settings.name[language] ?? Object.values(settings.name)[0]);
// Black or white, whichever stands out from the operator's colour.
const onColour = `oklch(from ${settings.colour} clamp(0, (0.66 - l) * 1000, 1) 0 0)`;

// A sheet that is built here needs no exception in the site's Content-Security-Policy.
const sheet = new CSSStyleSheet();
sheet.replaceSync(`
  :host { all: initial; }
  [hidden] { display: none !important; }
  button, iframe { position: fixed; z-index: 2147483000; right: 20px; border: 0; box-shadow: 0 6px 28px #0004; }
  button { bottom: 20px; display: grid; place-items: center; width: 56px; height: 56px; border-radius: 50%;
    background: ${settings.colour}; color: #fff; color: ${onColour}; cursor: pointer; }
  button:focus-visible { outline: 3px solid ${settings.colour}; outline-offset: 3px; }
  button.unread::after { content: ""; position: absolute; top: 0; right: 0; width: 12px; height: 12px;
    border: 2px solid #fff; border-radius: 50%; background: #e03131; }
  svg { width: 26px; fill: currentColor; }
  iframe { bottom: 88px; width: 400px; height: min(680px, 100dvh - 108px); border-radius: 16px;
    color-scheme: light dark; background: Canvas; }
  @media (max-width: 520px), (max-height: 480px) {
    iframe { inset: 0; width: 100%; height: 100dvh; border-radius: 0; }
  }
  @media print { :host { display: none; } }
`);

const host = document.createElement("treadle-bubble");
const root = host.attachShadow({ mode: "open" });
root.adoptedStyleSheets = [sheet];
const button = root.appendChild(newButton());
let frame = null;

function newButton() {
  const [icon, outline] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  icon.setAttribute("viewBox", "0 0 24 24");
  outline.setAttribute("d", "M6 3h12a4 4 0 0 1 4 4v7a4 4 0 0 1-4 4h-6l-5 4v-4H6a4 4 0 0 1-4-4V7a4 4 0 0 1 4-4z");
  const made = Object.assign(document.createElement("button"), { type: "button", title: name });
  made.setAttribute("aria-label", name);
  made.setAttribute("aria-expanded", "false");
  made.appendChild(icon).append(outline);
  made.addEventListener("click", () => (frame?.hidden === false ? close() : open()));
  return made;
}

function show(isOpen) {
  if (isOpen && !frame) {
    const src = `${chatUrl}?${new URLSearchParams({ site: location.origin, language })}`;
    frame = Object.assign(document.createElement("iframe"), { src, title: name, allow: "clipboard-write" });
    root.append(frame);
  } else if (frame) {
    if (isOpen) refresh(); // someone else may have signed in since
    frame.hidden = !isOpen;
    tellIfShown();
  }
  button.setAttribute("aria-expanded", isOpen);
  remembering((storage) => storage.setItem(OPEN_KEY, isOpen));
}

function open() {
  show(true);
  frame.focus();
}

function close() {
  show(false);
  button.focus();
}

function remembering(act) {
  try {
    return act(sessionStorage);
  } catch {
    return null; // the site's storage is blocked
  }
}

/** The JWT of the site's user, or nothing if no one is signed in. */
async function fetchToken() {
  const { tokenUrl } = script.dataset;
  if (!tokenUrl) return window.treadleToken();
  const response = await fetch(tokenUrl, { cache: "no-store", signal: AbortSignal.timeout(10_000) });
  if (SIGNED_OUT_STATUSES.includes(response.status) || response.redirected) return null;
  if (!response.ok) throw new Error(`${tokenUrl} answered ${response.status}.`);
  return (await response.text()).trim();
}

const tell = (message) => frame?.contentWindow?.postMessage(message, chatUrl.origin);

/** The chat asks, so that two answers can never cross. */
const refresh = () => tell({ type: "treadle:refresh" });

const tellIfShown = () => tell({ type: "treadle:shown", isShown: frame?.hidden === false });

function showUnread(hasUnread) {
  const news = language === "zh" ? "有新消息" : "something new";
  button.classList.toggle("unread", hasUnread);
  button.setAttribute("aria-label", hasUnread ? `${name}: ${news}` : name);
}

async function giveToken(request) {
  tellIfShown(); // it may have been closed while it was loading
  try {
    tell({ type: "treadle:token", request, token: (await fetchToken()) || null });
  } catch (error) {
    console.warn("Treadle's chat bubble could not get a token from this site.", error);
    tell({ type: "treadle:token", request, failed: true });
  }
}

addEventListener("message", ({ source, origin, data }) => {
  if (!frame || source !== frame.contentWindow || origin !== chatUrl.origin) return;
  if (data?.type === "treadle:need-token") giveToken(data.request);
  if (data?.type === "treadle:close") close();
  if (data?.type === "treadle:unread") showUnread(data.hasUnread === true);
});

function start() {
  document.body.append(host);
  window.treadleBubble = { open, close, refresh };
  // It stays open from page to page, unless it would cover the whole of the new one.
  const wasOpen = remembering((storage) => storage.getItem(OPEN_KEY)) === "true";
  if (wasOpen && innerWidth > 520) show(true);
}

if (!settings.origins.includes(location.origin)) {
  console.warn(`Treadle's chat bubble is not shown, because ${location.origin} is not among its origins.`);
} else if (document.body) {
  start();
} else {
  addEventListener("DOMContentLoaded", start);
}
