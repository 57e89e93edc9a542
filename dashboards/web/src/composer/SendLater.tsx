// Holds a session's draft in its queue until a set time. The dialog edits the draft itself, so
// closing it loses nothing.

import type { ReactNode } from "react";
import { changeDraft, isEmptyDraft, useDraft } from "../state/drafts";
import { useInput, writeInput } from "../state/inputs";
import { Field, Form } from "../ui/Form";
import { counted, dayAndTime } from "../ui/format";
import { fieldValue, parseLaterTime, QUICK_TIMES } from "./laterTimes";
import { sendDraft } from "./sendDraft";

interface Props {
  session: string;
  onClose(): void;
}

export function SendLater({ session: key, onClose }: Props): ReactNode {
  const draft = useDraft(key);
  const name = `form later ${key}` as const;
  const time = useInput(name) ?? "";
  const chosenMs = new Date(time).getTime();
  const submit = async (): Promise<void> => {
    sendDraft(key, { at: parseLaterTime(time) });
    writeInput(name, undefined);
  };
  return (
    <Form
      title="Send later"
      action="Send later"
      disabled={isEmptyDraft(draft)}
      submit={submit}
      onClose={onClose}
    >
      <Field label="Prompt to send">
        <textarea
          rows={3}
          value={draft.text}
          data-first={isEmptyDraft(draft) || undefined}
          onChange={({ target }) => changeDraft(key, { text: target.value })}
        />
      </Field>
      {draft.pictures.length > 0 && (
        <p className="aside">With {counted(draft.pictures.length, "image")}.</p>
      )}
      <Field label="Date and time">
        <input
          type="datetime-local"
          value={time}
          data-first
          onChange={({ target }) => writeInput(name, target.value || undefined)}
        />
      </Field>
      <div className="chips">
        {Object.entries(QUICK_TIMES).map(([label, timeOf]) => (
          <button
            type="button"
            key={label}
            className="chip"
            onClick={() => writeInput(name, fieldValue(timeOf()))}
          >
            {label}
          </button>
        ))}
      </div>
      <output className="aside">
        It waits in the queue until{" "}
        {Number.isNaN(chosenMs) ? "then" : <strong>{dayAndTime(chosenMs / 1000)}</strong>}, even if
        you close this page.
      </output>
    </Form>
  );
}
