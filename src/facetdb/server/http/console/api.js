// The JSON API. A session's token stays in this tab, where a cookie would go to every port.

/** It says "expired" when the server asks for a log-in, and "written" after a statement has run. */
export const events = new EventTarget();

export async function call(method, path, { query, body, signal } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  // Without "omit", the browser would answer a 401 with a log-in box of its own.
  const options = { method, headers, signal, credentials: "omit", body: JSON.stringify(body) };
  const url = query ? `${path}?${new URLSearchParams(query)}` : path;
  const response = await fetch(url, options).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer. Is it still running?");
  });
  const isJson = response.headers.get("Content-Type") === "application/json";
  const answer = isJson ? await response.json() : {};
  if (response.ok) return answer;
  if (response.status === 401 && path !== "api/session") events.dispatchEvent(new Event("expired"));
  throw Object.assign(new Error(answer.error ?? `The server answered ${response.status}.`), {
    answer,
  });
}

export function get(path, query, signal) {
  return call("GET", path, { query, signal });
}

export async function logIn(user, password) {
  const { token } = await call("POST", "api/session", { body: { user, password } });
  sessionStorage.token = token;
}

/** Loading the page again leaves nothing of this user's in it. */
export function forget() {
  sessionStorage.clear();
  location.reload();
}

export function logOut() {
  call("DELETE", "api/session").then(forget, forget);
}
