// The small forms behind a session's menu.

import { type ReactNode, useState } from "react";
import { control, useOpenRow } from "../state/daemon";
import { useFields, useInput, writeInput } from "../state/inputs";
import { closePane } from "../state/layout";
import { leaveSession, showSession } from "../state/navigation";
import { openCancellably } from "../state/opening";
import { useQuery } from "../state/query";
import { hideConversation } from "../state/removals";
import { toast } from "../state/toasts";
import { Checkbox, Field, Form, VERBATIM } from "../ui/Form";
import { Loaded } from "../ui/parts";
import { newId } from "../wire/id";
import { isRefusal, type Params } from "../wire/link";
import type { Row } from "../wire/types";

interface Props {
  session: string;
  onClose(): void;
}

const takeFocus = (input: HTMLInputElement | null): void => {
  input?.focus();
  input?.select();
};

export function Rename({ session: key, onClose }: Props): ReactNode {
  const found = useQuery("find_session", { query: key });
  // Prefer an open session's row, which is known at once, so that the field exists before the user
  // starts typing.
  const row = { ...found, data: useOpenRow(key) ?? found.data };
  const name = `form rename ${key}` as const;
  const typed = useInput(name);
  const submit = async ({ title }: { title?: string }, signal: AbortSignal): Promise<void> => {
    await control.callWithRetry("rename_session", { key, title }, signal);
    writeInput(name, undefined);
  };
  return (
    <Form title="Rename" action="Rename" submit={submit} onClose={onClose}>
      <Loaded query={row}>
        {({ title }) => (
          <Field label="Title">
            <input
              ref={takeFocus}
              data-first
              name="title"
              value={typed ?? title}
              onChange={({ target }) => writeInput(name, target.value)}
              required
            />
          </Field>
        )}
      </Loaded>
    </Form>
  );
}

export function Remove({ session: key, onClose }: Props): ReactNode {
  const row = useQuery("find_session", { query: key }).data;
  // The daemon may refuse because of work that the row does not show, such as a paused queue. The
  // dialog then offers to remove the session anyway.
  const [wasRefused, setWasRefused] = useState(false);
  const isAtWork = ["working", "asking", "background"].includes(row?.state ?? "");
  const isBusy = wasRefused || isAtWork || Boolean(row?.waiting ?? row?.nextPromptAt);
  const submit = async (): Promise<void> => {
    const removing = control.call("remove_session", { key, unlessBusy: !isBusy });
    const { worktree } = await removing.catch((error: unknown) => {
      setWasRefused(isRefusal(error, "busy"));
      throw error;
    });
    if (worktree?.kept) toast(`${worktree.path} is kept: ${worktree.kept}`, true);
    if (worktree?.trash)
      toast(`The files that only its worktree had are in ${worktree.trash}`, true);
    if (row) hideConversation(row);
    closePane(key);
    leaveSession();
  };
  return (
    <Form
      title="Remove this session?"
      action={isBusy ? "Remove anyway" : "Remove"}
      dangerous
      submit={submit}
      onClose={onClose}
    >
      <p>
        This stops <strong>{row?.title ?? "the session"}</strong> and deletes canopy's record of it.
        {row?.worktreeBranch && " Its worktree is removed too."} Work that is uncommitted or
        unmerged stays where it is.
      </p>
      {isBusy && <p>{describeLoss(row)}</p>}
    </Form>
  );
}

/** Says what is lost by removing a session that has not finished. */
function describeLoss(row: Row | undefined): string {
  if (row?.state === "working" || row?.state === "asking") {
    return "It has not finished. Its turn is cut off, and its waiting prompts are deleted.";
  }
  if (row?.state === "background") {
    return "It has not finished. Its background tasks are stopped, and its waiting prompts are deleted.";
  }
  if (row?.waiting || row?.nextPromptAt)
    return "It has prompts that have yet to run. They are deleted.";
  return "It has not finished. Any work in progress is stopped, and its waiting prompts are deleted.";
}

export function SwitchAccount({ session: key, onClose }: Props): ReactNode {
  const current = useQuery("find_session", { query: key }).data;
  const listed = useQuery("list_accounts", current ? { machine: current.machine } : null);
  const submit = async ({ accountId }: { accountId?: string }): Promise<void> => {
    await control.call("switch_account", { key, accountId });
  };
  return (
    <Form title="Switch account" action="Switch" submit={submit} onClose={onClose}>
      <Loaded query={listed}>
        {({ accounts, defaultId }) =>
          current &&
          accounts.map(({ id, name }) => (
            <label key={id} className="option">
              <input
                type="radio"
                name="accountId"
                value={id}
                defaultChecked={id === (current.accountId ?? defaultId)}
              />
              {name}
            </label>
          ))
        }
      </Loaded>
      <p className="aside">
        The conversation goes on. <code>canopy account add NAME</code> adds an account.
      </p>
    </Form>
  );
}

interface ForkProps {
  from: Params<"fork_session">;
  /** The user asked to resume the conversation, but another program has it open. */
  isLive?: boolean;
  onClose(): void;
}

export function Fork({ from, isLive, onClose }: ForkProps): ReactNode {
  const [newKey] = useState(newId);
  const name = `form fork ${from.key ?? from.sessionId}` as const;
  const [form, change] = useFields<{ title: string; worktreeBranch: string; files: boolean }>(name);
  const source = useQuery("find_session", { query: from.key ?? from.sessionId }).data;
  const usualTitle = source && `${source.title} (fork)`;
  const submit = async (
    fields: Params<"fork_session">,
    signal: AbortSignal,
  ): Promise<() => void> => {
    const params = { ...from, title: usualTitle, ...fields, files: form.files, newKey };
    const { key } = await openCancellably("fork_session", params, signal);
    writeInput(name, undefined);
    return () => showSession(key, true);
  };
  const title = isLive ? "This conversation is open elsewhere" : "Fork";
  return (
    <Form title={title} action="Fork" submit={submit} onClose={onClose}>
      <p>
        {isLive && "Close it there to resume it here, or fork it. "}A new session goes on from a
        copy of the conversation{from.beforeReplyId && ", as it was before this prompt"}.
      </p>
      <Field label="Title">
        <input
          name="title"
          placeholder={usualTitle}
          value={form.title ?? ""}
          onChange={({ target }) => change({ title: target.value })}
          data-first
        />
      </Field>
      <Field label="Worktree branch">
        <input
          name="worktreeBranch"
          placeholder={form.files ? "Needed to take the files" : "None: the same folder"}
          required={form.files}
          value={form.worktreeBranch ?? ""}
          onChange={({ target }) => change({ worktreeBranch: target.value })}
          {...VERBATIM}
        />
      </Field>
      {from.key && (
        <Checkbox checked={form.files} onChange={(files) => change({ files })}>
          Take the files as they {from.beforeReplyId ? "were before this prompt" : "are now"}
          <small>The new worktree gets the uncommitted changes too.</small>
        </Checkbox>
      )}
    </Form>
  );
}
