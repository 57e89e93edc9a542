import { type ReactNode, useMemo, useState } from "react";
import stripAnsi from "strip-ansi";
import { bytes } from "../ui/format";
import type { ToolCall, ToolContent } from "../wire/types";
import { Attachment } from "./Attachment";
import { Exact } from "./Code";
import { Diff, hunksBetween } from "./Diff";
import { Prose } from "./Prose";

const CHARACTERS_AT_ONCE = 20_000;

/** What Markdown would leave out of sight: link definitions, and characters that reorder or hide. */
const HIDDEN = /^[\t >*+\-\d.)]*\[[^\]\n]+\]:|[\p{Bidi_Control}\u{E0000}-\u{E007F}]/mu;

interface Props {
  call: ToolCall;
  session: string;
  /** Set while the call awaits approval, when nothing in it may be hidden. */
  exact?: boolean;
}

/** What a tool gave back or, before it runs, what it will change. */
export function ToolOutput({ call, session, exact }: Props): ReactNode {
  const paths = new Set(call.content?.flatMap((it) => (it.type === "diff" ? [it.path] : [])));
  const isProse = ["think", "switch_mode"].includes(call.kind ?? "") && call.status !== "failed";
  return call.content?.map((piece, place) => {
    if (piece.type === "diff")
      return <Change key={place} change={piece} named={exact || paths.size > 1} />;
    // Skip ACP's other kinds of content, such as a terminal, which need an editor.
    if (piece.type !== "content") return null;
    if (piece.content.type !== "text") return <Attachment key={place} content={piece.content} />;
    if (exact && (!isProse || HIDDEN.test(piece.content.text))) {
      return (
        <pre key={place} className="output">
          <Exact text={piece.content.text} />
        </pre>
      );
    }
    if (isProse) return <Prose key={place} text={piece.content.text} session={session} />;
    return <Output key={place} text={piece.content.text} />;
  });
}

function Change({
  change,
  named,
}: {
  change: ToolContent & { type: "diff" };
  named: boolean;
}): ReactNode {
  const hunks = useMemo(() => hunksBetween(change.oldText ?? "", change.newText), [change]);
  return <Diff path={change.path} hunks={hunks} named={named} />;
}

function Output({ text }: { text: string }): ReactNode {
  const [shown, setShown] = useState(CHARACTERS_AT_ONCE);
  return (
    <pre className="output" tabIndex={0}>
      {withoutOverwritten(stripAnsi(text.slice(0, shown)))}
      {text.length > shown && (
        <button type="button" className="more" onClick={() => setShown(shown * 4)}>
          {bytes(text.length - shown)} more
        </button>
      )}
    </pre>
  );
}

/** A progress bar redraws its line after a carriage return, so only the last version is kept. */
function withoutOverwritten(text: string): string {
  const lines = text.split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

/** The input fields that the call's diff already shows. */
const IN_DIFF = ["file_path", "old_string", "new_string", "content"];

/** Shows a tool's whole input, with its hidden characters spelled out. */
export function ToolInput({ call }: { call: ToolCall }): ReactNode {
  const input = call.rawInput ?? {};
  const isRecord = typeof input === "object" && !Array.isArray(input);
  const { command, ...rest } = isRecord ? input : { command: undefined, input };
  const hasDiff = call.content?.some((piece) => piece.type === "diff");
  const fields = Object.entries(rest).filter(
    ([name, value]) => !(hasDiff && (IN_DIFF.includes(name) || value === false)),
  );
  const text = (value: unknown): string =>
    typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return (
    <>
      {command !== undefined && (
        <pre className="command">
          <Exact text={text(command)} />
        </pre>
      )}
      {fields.length > 0 && (
        <dl className="fields">
          {fields.map(([name, value]) => (
            <div key={name}>
              <dt>
                <Exact text={name.replaceAll("_", " ")} />
              </dt>
              <dd>
                <Exact text={text(value)} />
              </dd>
            </div>
          ))}
        </dl>
      )}
    </>
  );
}
