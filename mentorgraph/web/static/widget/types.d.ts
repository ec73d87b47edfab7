// What the router sends and takes, as docs/http.md describes it.

// biome-ignore lint/suspicious/noExplicitAny: An action's arguments and results can be any JSON.
export type Json = any;
export type Fields = Record<string, Json>;
export type Person = { id: string; name: string | null };

export type ToolCall = { id: string; function: { name: string; arguments: string }; metadata?: { writes: boolean } };
export type Attached = { id?: string; name: string };

export type Message = {
  id: string;
  role: "user" | "assistant" | "tool" | "activity";
  content?: Json;
  toolCalls?: ToolCall[] | null;
  toolCallId?: string;
  activityType?: string;
  metadata?: { files?: Attached[] } | null;
};

export type Outcome = {
  outcome: string;
  cause?: string;
  reason?: string;
  decidedBy?: Person;
  args?: Fields;
  originalArgs?: Fields;
  result?: Json;
};

/** A call, with all that the messages say of it. */
export type Call = { id: string; action: string; args: Fields; writes: boolean; ended?: Outcome; progress?: Fields };

export type Interrupt = {
  id: string;
  reason: "tool_call" | "input_required";
  message: string | null;
  toolCallId: string;
  responseSchema: Json;
  metadata: {
    action: string;
    args: Fields;
    argsSchema: Json;
    allowedDecisions: string[];
    approverRoles: string[];
    requester: Person | null;
    userMessage: string;
    verdict: { agent: string; reason: string } | null;
    batchId: string;
    before: Fields | null;
    after: Fields | null;
    sources: Record<string, string>;
    warnings: string[];
    value: Json;
  };
};

export type Resume = { interruptId: string; status: "resolved" | "cancelled"; payload?: Json };
export type ThreadEntry = { id: string; title: string; createdAt: string; updatedAt: string; isWaiting: boolean };
export type PageTool = { name: string; description: string; parameters?: Json; handler: (args: Fields) => Json };
