export const withoutBlanks = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value));

/** A form's fields by name, without those that are blank. */
export function filledIn(form) {
  return withoutBlanks(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()])));
}
