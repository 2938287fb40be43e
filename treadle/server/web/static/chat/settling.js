// When a question is answered elsewhere or a review ends, the cards move.
// Another's button can then take the place of the one aimed at.

const SETTLING_MS = 1000;

/** Sets `settling` for a moment whenever a question leaves the page that this window has not answered, or an update comes. */
export function watchQuestions(thread) {
  let offered = [];
  let heard = thread.state.updates;
  let timer;
  thread.subscribe(({ interrupts, answered, unconfirmed, updates, phase }) => {
    const hasUpdate = updates !== heard && phase === "ready";
    heard = updates;
    const before = offered;
    offered = interrupts.filter(({ id }) => !answered.includes(id));
    const hasGone = (question) => !unconfirmed.includes(question.id) && !offered.some((each) => isSame(each, question));
    if (!hasUpdate && !before.some(hasGone)) return;
    clearTimeout(timer);
    timer = setTimeout(() => thread.set({ settling: false }), SETTLING_MS);
    thread.set({ settling: true });
  });
}

/** The questions that one tool asks in turn have the same id. */
const isSame = (some, other) =>
  some === other || (some.id === other.id && JSON.stringify(some.value) === JSON.stringify(other.value));
