// Calling the API, and following a job.

const POLL_MS = 300;

/** The response, or an error that holds the server's own words. */
export async function call(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The dashboard did not answer. Check that it is running.");
  });
  if (response.ok) return response;
  const fault = `The dashboard failed with status ${response.status}. Its log has the cause.`;
  throw new Error(await response.json().then(({ detail }) => detail, () => fault));
}

/** Fields as a form. A later field replaces one of its name, and empty ones are left out. */
export function form(fields) {
  const body = new FormData();
  for (const [name, value] of fields) {
    if (value !== "" && value?.name !== "") body.set(name, value);
  }
  return body;
}

export const post = async (path, body) => (await call(path, { method: "POST", body })).json();

/** Report a job to `watch` until it ends. Gives its result, or null if it was cancelled. */
export async function follow(id, watch) {
  for (;;) {
    const job = await (await call(`/api/jobs/${encodeURIComponent(id)}`)).json();
    if (job.state === "failed") throw new Error(job.error);
    watch(job);
    if (job.state === "done" || job.state === "cancelled") return job.result;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
