// The dialog that previews a merge, begins it, and then shows its progress.

import type { ReactNode } from "react";
import { Exact } from "../content/Code";
import { control, useOpenRow } from "../state/daemon";
import { useFields } from "../state/inputs";
import { openDialog } from "../state/navigation";
import { useQuery, useRow } from "../state/query";
import { Checkbox, Field, Form, VERBATIM } from "../ui/Form";
import { counted } from "../ui/format";
import { Modal } from "../ui/Modal";
import { Loaded } from "../ui/parts";
import type { MergePlan } from "../wire/types";
import { MergeBanner } from "./MergeNotices";
import { isUnderWay } from "./mergeState";
import { Preview, Remarks } from "./Preview";

interface Props {
  session: string;
  onClose(): void;
}

interface Fields {
  into: string;
  check: string;
  squash: boolean;
  pullRequest: boolean;
}

const TYPING_MS = 250;

export function Merge({ session: key, onClose }: Props): ReactNode {
  // The fields stay stored after the merge has begun, so that they are filled in if it fails and is
  // tried again.
  const [form, change] = useFields<Fields>(`form merge ${key}`);
  const into = form.into?.trim() || undefined;
  const delayMs = into ? TYPING_MS : 0;
  const preview = useQuery("merge_session", { key, into, preview: true }, { delayMs });
  const merge = useOpenRow(key)?.merge;
  const submit = async (): Promise<() => void> => {
    await control.call("merge_session", {
      key,
      ...form,
      into,
      check: form.check?.trim() || undefined,
    });
    return () => openDialog({ kind: "merge progress", key });
  };
  return (
    <Form
      title="Merge"
      action={form.pullRequest ? "Open a pull request" : "Merge"}
      guarded
      disabled={preview.isStale || isUnderWay(merge)}
      submit={submit}
      onClose={onClose}
    >
      {merge && isUnderWay(merge) ? (
        <MergeBanner session={key} merge={merge} />
      ) : (
        <Preview query={preview}>{(plan) => <Plan plan={plan} />}</Preview>
      )}
      <Field label="Target branch">
        <input
          placeholder={preview.data?.into}
          value={form.into ?? ""}
          onChange={({ target }) => change({ into: target.value })}
          {...VERBATIM}
        />
      </Field>
      <Field label="Check command">
        <input
          placeholder={preview.data?.check ?? "None"}
          value={form.check ?? ""}
          onChange={({ target }) => change({ check: target.value })}
          {...VERBATIM}
        />
      </Field>
      <div className="option-list">
        <Checkbox checked={form.squash} onChange={(squash) => change({ squash })}>
          Squash into one commit
        </Checkbox>
        <Checkbox checked={form.pullRequest} onChange={(pullRequest) => change({ pullRequest })}>
          Open a pull request instead
          <small>This pushes the branch, and leaves the target as it is.</small>
        </Checkbox>
      </div>
    </Form>
  );
}

function Plan({
  plan: { branch, into, commits, changed, newFiles, remarks },
}: {
  plan: MergePlan;
}): ReactNode {
  return (
    <>
      <p>
        <code>{branch}</code> has {commits > 0 ? counted(commits, "commit") : "no commit"} that{" "}
        <code>{into}</code> lacks.
        {changed > 0 && ` The changes to ${counted(changed, "tracked file")} will be committed.`}
        {newFiles.length > 0 && ` ${counted(newFiles.length, "new file")} will be committed:`}
      </p>
      {newFiles.length > 0 && (
        <pre className="output" tabIndex={0}>
          <Exact text={newFiles.join("\n")} />
        </pre>
      )}
      <Remarks remarks={remarks} />
    </>
  );
}

export function MergeProgress({ session: key, onClose }: Props): ReactNode {
  const row = useRow(key);
  return (
    <Modal title="Merge" onClose={onClose}>
      <div className="modal-body" tabIndex={0} data-first>
        <Loaded query={row}>
          {({ merge }) => (
            <>
              {merge && <MergeBanner session={key} merge={merge} onLeave={onClose} />}
              {isUnderWay(merge) && <p className="aside">The merge goes on if you close this.</p>}
            </>
          )}
        </Loaded>
      </div>
    </Modal>
  );
}
