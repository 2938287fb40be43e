import { ApiError, authorization, renewing } from "./client.js";

/** Sends a file, and gives the reply. `fetch` cannot say how much of a body has been sent. */
export function upload(method, url, file, { onProgress, signal }) {
  const send = () =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const request = new XMLHttpRequest();
      request.open(method, url);
      const headers = { ...authorization(), "Content-Type": "application/octet-stream" };
      for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
      request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
      request.onloadend = () => {
        if (request.status === 200) resolve(JSON.parse(request.responseText));
        else reject(new ApiError(request.status, request.responseText));
      };
      signal?.addEventListener("abort", () => request.abort());
      request.send(file);
    });
  return renewing(send);
}

/** The server would refuse these before reading them, and a browser may report that as a broken connection. */
export function refusalOf(file, { bytes, suffixes }) {
  if (file.size > bytes) return { status: 413, reason: "size" };
  return suffixes.some((suffix) => file.name.toLowerCase().endsWith(suffix)) ? null : { status: 415, reason: "type" };
}
