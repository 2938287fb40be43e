// When a question is answered elsewhere, the cards move, and another's button can take the place of the one aimed at.

const SETTLING_MS = 1000;

/** Sets `settling` for a moment whenever a question leaves the page that this window has not answered. */
export function watchQuestions(thread) {
  let offered = [];
  let timer;
  thread.subscribe(({ interrupts, answered, unconfirmed }) => {
    const before = offered;
    offered = interrupts.filter(({ id }) => !answered.includes(id));
    const hasGone = (question) => !unconfirmed.includes(question.id) && !offered.some((each) => isSame(each, question));
    if (!before.some(hasGone)) return;
    clearTimeout(timer);
    timer = setTimeout(() => thread.set({ settling: false }), SETTLING_MS);
    thread.set({ settling: true });
  });
}

/** The questions that one tool asks in turn have the same id. */
const isSame = (some, other) =>
  some === other || (some.id === other.id && JSON.stringify(some.value) === JSON.stringify(other.value));
