import { useLayoutEffect, useRef, useState } from "../base/view.js";

const NEAR_END_PX = 40;

/**
 * Keeps a scroller at its end as it grows, until the reader scrolls up or unfolds something.
 * A card's button that the mouse rests on stays where it is instead.
 */
export function useFollowing(lastTurn, busy) {
  const scroller = useRef();
  const place = useRef({ following: true, top: 0 }).current;
  const [away, setAway] = useState(false);
  const gap = ({ scrollHeight, scrollTop, clientHeight } = scroller.current) => scrollHeight - scrollTop - clientHeight;

  function toEnd() {
    place.aim = null;
    scroller.current.scrollTop = scroller.current.scrollHeight;
    Object.assign(place, { following: true, top: scroller.current.scrollTop });
    setAway(false);
  }

  function notice() {
    const top = scroller.current.scrollTop;
    // Growth alone widens the gap too, so only a move upwards lets go.
    if (top < place.top && gap() > 2) place.following = false;
    else if (top !== place.top && gap() < NEAR_END_PX) place.following = true;
    place.top = top;
    setAway(!place.following && gap() > NEAR_END_PX);
  }

  function aimAt(button) {
    place.aim = button && { button, top: button.getBoundingClientRect().top };
  }

  function onResize() {
    if (!place.aim?.button.checkVisibility()) return place.following ? toEnd() : notice();
    scroller.current.scrollTop += place.aim.button.getBoundingClientRect().top - place.aim.top;
    if (gap() > NEAR_END_PX) place.following = false;
    notice();
  }

  useLayoutEffect(toEnd, [lastTurn]);

  // An answer to a card near the end is followed by a reply that the reader is waiting for.
  useLayoutEffect(() => {
    place.busy = busy;
    if (busy && gap() < scroller.current.clientHeight) toEnd();
  }, [busy]);

  useLayoutEffect(() => {
    const { current } = scroller;
    const observer = new ResizeObserver(onResize);
    observer.observe(current);
    observer.observe(current.firstElementChild);
    current.onscroll = () => {
      if (current.scrollTop !== place.top) aimAt(null);
      notice();
    };
    current.onpointermove = ({ pointerType, target }) => aimAt(pointerType === "mouse" ? target.closest(".call .button") : null);
    current.onpointerleave = () => aimAt(null);
    current.onclick = (event) => {
      aimAt(null);
      const unfolds = event.composedPath().some((node) => node.matches?.("summary, .call-head, [name=edit]"));
      if (unfolds && !place.busy) place.following = false;
    };
    return () => {
      observer.disconnect();
      current.onscroll = null;
    };
  }, []);

  return { scroller, away, toEnd };
}
