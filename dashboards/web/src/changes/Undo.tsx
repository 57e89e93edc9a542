// The dialog that previews an undo or a redo, and then does it.

import { type ReactNode, useState } from "react";
import { control } from "../state/daemon";
import { changeDraft, draftOf, returnToDraft } from "../state/drafts";
import { focusPane } from "../state/layout";
import { useQuery } from "../state/query";
import { Form } from "../ui/Form";
import { counted } from "../ui/format";
import { isRefusal } from "../wire/link";
import type { UndoPart, UndoReport } from "../wire/types";
import { FileList } from "./FileList";
import { Preview, Remarks } from "./Preview";
import { offerRedo, withdrawRedoOffer } from "./RedoOffer";

const PARTS: [UndoPart | undefined, string][] = [
  [undefined, "The files and the conversation"],
  ["files", "Only the files"],
  ["conversation", "Only the conversation"],
];

interface Props {
  session: string;
  /** The prompt to go back to. The default is the latest. */
  beforeReplyId?: string;
  redo?: boolean;
  onClose(): void;
}

export function Undo({ session: key, beforeReplyId, redo = false, onClose }: Props): ReactNode {
  const [only, setOnly] = useState<UndoPart>();
  const params = { key, beforeReplyId, only, redo };
  const preview = useQuery("undo", { ...params, preview: true });
  const submit = async (): Promise<() => void> => {
    const undoing = control.call("undo", { ...params, version: preview.data?.version });
    const report = await undoing.catch((error: unknown) => {
      // The session has changed since the preview, so fetch a new one.
      if (isRefusal(error, "busy")) preview.reload();
      throw error;
    });
    if (redo) afterRedo(key);
    else afterUndo(key, report);
    return () => focusPane(key);
  };
  const action = redo ? "Redo" : "Undo";
  return (
    <Form
      title={action}
      action={action}
      progress="Restoring"
      guarded
      disabled={preview.isStale}
      submit={submit}
      onClose={onClose}
    >
      {!redo && (
        <fieldset className="option-list" aria-label="What to undo">
          {PARTS.map(([part, name]) => (
            <label key={name} className="option">
              <input
                type="radio"
                name="only"
                checked={part === only}
                onChange={() => setOnly(part)}
                data-first={part ? undefined : true}
              />
              {name}
            </label>
          ))}
        </fieldset>
      )}
      <Preview query={preview}>{(report) => <Report report={report} redo={redo} />}</Preview>
    </Form>
  );
}

function afterUndo(key: string, report: UndoReport): void {
  if (report.prompt) returnToDraft(key, report.prompt);
  offerRedo(key, report);
}

/**
 * A redo puts the undone prompt back in the conversation, so clear it from the prompt box, unless
 * it has been edited there.
 */
function afterRedo(key: string): void {
  if (withdrawRedoOffer(key)?.prompt === draftOf(key).text) changeDraft(key, { text: "" });
}

function Report({ report, redo }: { report: UndoReport; redo: boolean }): ReactNode {
  const { turns, prompt, changes, remarks } = report;
  const { files, total } = changes;
  return (
    <>
      <p>
        {turns > 0 && `This ${redo ? "brings" : "takes"} back ${counted(turns, "turn")}. `}
        {prompt && "This prompt returns to the prompt box:"}
      </p>
      {prompt && <blockquote className="bubble returned-prompt">{prompt}</blockquote>}
      <p>{total.files > 0 ? `${counted(total.files, "file")} will change:` : "No file changes."}</p>
      {total.files > 0 && <FileList files={files} total={total.files} />}
      <Remarks remarks={remarks} />
    </>
  );
}
