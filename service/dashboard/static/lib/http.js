// One request, with every failure turned into a Problem.

/** The API's problem document, or a failure to reach the API, which has status 0. */
export class Problem extends Error {
  constructor(body) {
    super(body.detail);
    this.body = body;
    this.status = body.status;
  }
}

export async function send(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Problem({ status: 0, detail: "The service did not answer. Check that `elman serve` is running." });
  }
  if (response.ok) return response;
  // A proxy's error page is no problem document.
  const fallback = {
    status: response.status,
    detail: `The server answered ${response.status} ${response.statusText}.`,
  };
  const body = { ...fallback, ...(await response.json().catch(() => null)) };
  if (body.code === "internal_error") body.detail += ` \`${response.headers.get("X-Request-ID")}\``;
  throw new Problem(body);
}
