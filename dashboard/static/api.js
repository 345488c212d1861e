// Calling the API, and following a job.

const POLL_MS = 300;

/** The response, or an error that holds the server's own words and its `status`. */
export async function call(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The dashboard did not answer. Check that it is running.");
  });
  if (response.ok) return response;
  const fault = `The dashboard failed with status ${response.status}. Its log has the cause.`;
  const message = await response.json().then(({ detail }) => detail, () => fault);
  throw Object.assign(new Error(message), { status: response.status });
}

/** Fields as a form. A later field replaces one of its name, and empty ones are left out. */
export function form(fields) {
  const body = new FormData();
  for (const [name, value] of fields) {
    if (value !== "" && value?.name !== "") body.set(name, value);
  }
  return body;
}

export const read = async (path) => (await call(path)).json();
export const post = async (path, body) => (await call(path, { method: "POST", body })).json();

/** The latest jobs of one kind, the newest first. */
export const jobsOf = (kind) => read(`/api/jobs?kind=${kind}`);
export const readJob = (id) => read(`/api/jobs/${encodeURIComponent(id)}`);
export const isActive = (job) => ["queued", "running"].includes(job?.state);

/**
 * Report a job to `watch` until it ends. Gives its result, or null if it was cancelled, and throws
 * if it failed. It waits for a dashboard that is away. Aborting `signal` makes it throw, and leaves
 * the job running.
 */
export async function follow(id, watch, signal) {
  let job = null;
  for (;;) {
    try {
      job = await readJob(id);
    } catch (error) {
      if (error.status < 500) throw error;
      if (job) job = { ...job, note: "waiting for the dashboard to answer" };
    }
    signal?.throwIfAborted();
    if (job) watch(job);
    if (job?.state === "failed") throw new Error(job.error);
    if (job?.state === "done" || job?.state === "cancelled") return job.result;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
