import type { ReactNode } from "react";
import { ToolOutput } from "../content/ToolOutput";
import type { Request, ToolCall } from "../wire/types";

interface Props {
  request: Request;
  /** The tool call as it is now. */
  result: ToolCall;
  session: string;
}

/** Shows what a past request asked, where its tool call no longer shows that. */
export function Asked({ request, result, session }: Props): ReactNode {
  if (request.kind === "question") {
    return request.choices?.map(({ question, options }, place) => (
      <div key={place} className="asked">
        <strong>{question}</strong>
        <ul>
          {options.map(({ label, description }) => (
            <li key={label}>{description ? `${label}: ${description}` : label}</li>
          ))}
        </ul>
      </div>
    ));
  }
  const hasEnded = result.status === "completed" || result.status === "failed";
  const showsChange = result.content?.some(({ type }) => type === "diff");
  return hasEnded && !showsChange && <ToolOutput call={request.toolCall} session={session} />;
}
