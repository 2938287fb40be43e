// Saving what a route gives as a file.

import { request, unreachable } from "../api/client.js";

/** It is fetched and not linked, since the token goes only in a header. */
export async function saveFile(url, name) {
  const response = await request("GET", url);
  const href = URL.createObjectURL(await response.blob().catch(unreachable));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
