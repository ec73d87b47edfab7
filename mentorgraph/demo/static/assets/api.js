// The page's requests. The user travels in a header, which only a demo may believe.

async function request(user, path, body) {
  const headers = { "X-Demo-User": user, "Content-Type": "application/json" };
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(`/api/${path}`, { headers, ...options }).catch(() => {
    throw new Error("The demo's server cannot be reached.");
  });
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw Object.assign(new Error(detail ?? `The server answered ${response.status}.`), { status: response.status });
  }
  return response;
}

export async function json(user, path, body) {
  return (await request(user, path, body)).json();
}

// Starts a run, and gives its AG-UI events as they arrive. It throws if the server refuses the run.
export async function startRun(user, input) {
  const response = await request(user, "chat/run", { runId: crypto.randomUUID(), messages: [], ...input });
  return events(response.body.pipeThrough(new TextDecoderStream()).getReader());
}

async function* events(reader) {
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      if (frame.startsWith("data: ")) yield JSON.parse(frame.slice("data: ".length));
    }
  }
}
