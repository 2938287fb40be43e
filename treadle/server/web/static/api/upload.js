import { ApiError, authorization, path } from "./client.js";

/** `fetch` cannot say how much of a body has been sent. */
export function upload(file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", path`documents?name=${file.name}`);
    const headers = { ...authorization(), "Content-Type": "application/octet-stream" };
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onloadend = () =>
      request.status === 200 ? resolve() : reject(new ApiError(request.status, request.responseText));
    request.send(file);
  });
}
