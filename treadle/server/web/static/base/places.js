// Places in a document, which the server names in English.

import { t } from "./look.js";

const PLACE = /(?<=^|, )(page|slide|rows?) (\d+(?:-\d+)?)(?=$|, )/g;

/** Puts the "slide 3" or "rows 2-40" of a citation into the page's language. */
export const localPlace = (text) => text.replace(PLACE, (_, unit, n) => t(`place.${unit}`, { n }));
