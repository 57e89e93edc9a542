import { memo, type MouseEvent, type ReactNode } from "react";
import { copy } from "../state/clipboard";
import { openDialog } from "../state/navigation";
import { attempt } from "../state/toasts";
import { useHighlighter } from "./highlight";
import { type Block, blocksOf } from "./markdown";
import { sanitized } from "./sanitize";

/** Text that is longer than this is shown as it is, and not parsed as Markdown. */
const LONGEST = 500_000;

/** Renders an agent's Markdown. A link to a file opens that file in the folder of `session`. */
export const Prose = memo(function Prose(props: { text: string; session: string }): ReactNode {
  const follow = (event: MouseEvent): void => {
    const target = event.target as HTMLElement;
    const path = target.closest<HTMLElement>("[data-file]")?.dataset.file;
    if (path !== undefined) {
      event.preventDefault();
      openDialog({ kind: "file", key: props.session, path });
    } else if (target.matches("[data-copy]")) {
      attempt(copy(target.closest(".fence")?.querySelector("code")?.textContent ?? ""));
    }
  };
  if (props.text.length > LONGEST) return <div className="prose plain">{props.text}</div>;
  return (
    <div className="prose" role="presentation" onClick={follow}>
      {blocksOf(props.text).map((block, place) => (
        <Rendered key={place} block={block} />
      ))}
    </div>
  );
});

/**
 * One block of Markdown. It is memoised, so that only the last block of a streaming reply is drawn
 * again.
 */
const Rendered = memo(
  function Rendered({ block }: { block: Block }): ReactNode {
    useHighlighter();
    return <div dangerouslySetInnerHTML={sanitized(block.html())} />;
  },
  (before, now) => before.block.source === now.block.source,
);
