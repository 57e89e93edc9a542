// A prompt in the inbox that was refused or held back, with the ways to deal with it.

import type { ReactNode } from "react";
import { Attachment } from "../content/Attachment";
import { copy } from "../state/clipboard";
import { showSession } from "../state/navigation";
import { discard, retry, SESSION_REMOVED, takeBack } from "../state/outbox";
import type { PendingPrompt } from "../state/pendingPrompts";
import { attempt } from "../state/toasts";
import { guardClicks } from "../ui/clickGuard";
import { dayAndTime } from "../ui/format";
import { Problem } from "../ui/parts";
import { launchWithPrompt } from "./Launcher";

export function UnsentPrompt({ pending }: { pending: PendingPrompt }): ReactNode {
  const { key, title, text, pictures, at, refused } = pending;
  const heading = title ? `Not sent to ${title}` : "Not sent";
  const edit = async (): Promise<void> => {
    await takeBack(pending);
    showSession(key, true);
  };
  const moveToLauncher = async (): Promise<void> => {
    launchWithPrompt(text);
    // The launcher takes no pictures, so a prompt that has some stays here.
    if (pictures.length === 0) await discard(pending);
  };
  const action = (label: string, run: () => Promise<void>): ReactNode => (
    <button type="button" className="button" onClick={() => attempt(run())}>
      {label}
    </button>
  );
  return (
    <section className="unsent" aria-label={heading}>
      <strong className="clipped">{heading}</strong>
      <div className="bubble" tabIndex={0}>
        {text}
        {pictures.map((picture, place) => (
          <Attachment key={place} content={picture} />
        ))}
      </div>
      {at && <p className="aside">It was written for {dayAndTime(at)}, and runs no sooner.</p>}
      <Problem>{refused}</Problem>
      <div ref={guardClicks} className="request-options">
        {refused === SESSION_REMOVED ? (
          text && action("Use in a new session", moveToLauncher)
        ) : (
          <>
            {action("Send", () => retry(pending))}
            {action("Edit", edit)}
          </>
        )}
        {text && action("Copy", () => copy(text))}
        {action("Discard", () => discard(pending))}
      </div>
    </section>
  );
}
