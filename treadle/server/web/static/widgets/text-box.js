import { html, useLayoutEffect, useRef } from "../base/view.js";

/** Safari ends a composition before the keydown that ends it, and then only the key code tells. */
const composing = (event) => event.isComposing || event.keyCode === 229;

/** A textarea that grows with its text. Enter calls `onEnter`, except on a touch screen, where it breaks the line. */
export function TextBox({ value, onText, onEnter, onEscape, takesFocus, ...rest }) {
  const box = useRef();

  useLayoutEffect(() => {
    if (CSS.supports("field-sizing", "content")) return;
    box.current.style.height = "auto";
    if (box.current.scrollHeight) box.current.style.height = `${box.current.scrollHeight + 2}px`;
  }, [value]);

  useLayoutEffect(() => {
    if (!takesFocus) return;
    box.current.focus();
    box.current.setSelectionRange(value.length, value.length);
  }, []);

  function onKeyDown(event) {
    if (composing(event)) return;
    const sends = event.key === "Enter" && !event.shiftKey && !matchMedia("(pointer: coarse)").matches;
    const act = sends ? onEnter : event.key === "Escape" ? onEscape : null;
    if (!act) return;
    event.preventDefault();
    if (!event.repeat) act();
  }

  const onInput = (event) => onText(event.target.value);
  return html`<textarea ref=${box} rows="1" value=${value} onInput=${onInput} onKeyDown=${onKeyDown} ...${rest} />`;
}
