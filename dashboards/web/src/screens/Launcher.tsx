// The dialog that opens a new session. Each field has the name of its parameter in `open_session`.

import { ChevronRight, ShieldAlert } from "lucide-react";
import { type ReactNode, useState } from "react";
import { control, useDaemon, usePeers } from "../state/daemon";
import { returnToDraft } from "../state/drafts";
import { readJsonInput, useFields, writeInput, writeJsonInput } from "../state/inputs";
import { useLayout } from "../state/layout";
import { openDialog, showSession } from "../state/navigation";
import { openCancellably } from "../state/opening";
import { post } from "../state/outbox";
import { useQuery, useRow } from "../state/query";
import { attempt } from "../state/toasts";
import { Field, Form } from "../ui/Form";
import { modeName, words } from "../ui/format";
import { isSubmit } from "../ui/keys";
import { parseBudget } from "../ui/money";
import { newId } from "../wire/id";
import type { Named } from "../wire/types";
import { FolderPicker } from "./FolderPicker";
import { type Binding, SelectField, TextField } from "./launcherFields";

const CLAUDE_MODELS = ["opus", "sonnet", "haiku"];
const FORM = "form launcher";
/** The fields that are folded away unless one of them is set. */
const FOLDED_FIELDS = [
  "budgetUsd",
  "worktreeBranch",
  "worktreeBase",
  "accountId",
  "providerId",
  "sshHost",
  "title",
] as const;

type FieldName =
  | (typeof FOLDED_FIELDS)[number]
  | "machine"
  | "cwd"
  | "initialPrompt"
  | "agent"
  | "model"
  | "effort"
  | "permissionMode";

interface Fields extends Record<FieldName, string> {
  /**
   * The folder that was suggested when the user began to fill in the form. It is stored so that
   * focusing another session does not change it.
   */
  suggestedFolder: string;
  /**
   * The last attempt to open the session. A retry with the same fields reuses its key, so that it
   * cannot open a second session.
   */
  lastTry: { fields: string; newKey: string };
}

/** Opens the launcher with this text added to its prompt. */
export function launchWithPrompt(text: string): void {
  const fields = readJsonInput<Fields>(FORM);
  const initialPrompt = [fields?.initialPrompt, text].filter(Boolean).join("\n\n");
  writeJsonInput(FORM, { ...fields, initialPrompt });
  openDialog({ kind: "launcher" });
}

export function Launcher({ onClose }: { onClose(): void }): ReactNode {
  const [form, store] = useFields<Fields>(FORM);
  const [progress, setProgress] = useState("Starting");
  const [startsUnfolded] = useState(FOLDED_FIELDS.some((name) => form[name]));
  const machine = form.machine;
  const host = form.sshHost?.trim();
  const peers = usePeers();
  const folders = useQuery("list_folders", { limit: 8, machine });
  const recent = folders.isStale ? [] : (folders.data?.folders ?? []);
  const listed = useQuery("list_agents", { machine }).data;
  const accounts = useQuery("list_accounts", { machine }).data?.accounts ?? [];
  const providers = useQuery("list_providers", { machine }).data?.providers ?? [];
  const hosts = useQuery("list_ssh_hosts", { machine }).data?.hosts ?? [];
  const rows = useDaemon((daemon) => daemon.rows) ?? [];

  const suggestedFolder = useSuggestedFolder(machine, recent);
  const folder = form.cwd ?? (host ? "" : (form.suggestedFolder ?? suggestedFolder ?? ""));
  const change = (changed: Partial<Fields>): void =>
    store({ suggestedFolder: form.suggestedFolder ?? suggestedFolder, ...changed });
  const bind = (name: FieldName): Binding => ({
    name,
    value: form[name] ?? "",
    onChange: ({ target }) => change({ [name]: target.value }),
  });
  const agentId = form.agent ?? listed?.defaultId;
  const agent = listed?.agents.find(({ id }) => id === agentId);
  const agentIds = new Set([...(listed?.agents.map(({ id }) => id) ?? []), agentId ?? ""]);
  const used = rows.filter((row) => row.agent === agent?.id).map((row) => row.model);
  const models = new Set([...(agent?.id === "claude" ? CLAUDE_MODELS : []), ...used]);
  const asked = folder && !host ? { path: folder, agent: agent?.id, machine } : null;
  const trust = useQuery("folder_trust", asked, { delayMs: 200 }).data;
  const named = (ids: string[] = [], nameOf = words): Named[] =>
    ids.map((id) => ({ id, name: nameOf(id) }));

  const submit = async (
    { initialPrompt, budgetUsd: budget, ...fields }: Partial<Record<FieldName, string>>,
    signal: AbortSignal,
  ): Promise<() => void> => {
    const budgetUsd = budget === undefined ? undefined : parseBudget(budget);
    const cwd = host ? fields.cwd : await fullPath(fields.cwd ?? "", machine);
    const described = JSON.stringify({ ...fields, budgetUsd, machine });
    const newKey = form.lastTry?.fields === described ? form.lastTry.newKey : newId();
    change({ lastTry: { fields: described, newKey } });
    const forgetKey = (): void => store({ lastTry: undefined });
    signal.addEventListener("abort", forgetKey);
    const params = { ...fields, budgetUsd, cwd, machine, newKey };
    const { key } = await openCancellably("open_session", params, signal, setProgress).finally(() =>
      signal.removeEventListener("abort", forgetKey),
    );
    if (initialPrompt) attempt(post(key, { text: initialPrompt, pictures: [] }));
    // The prompt may have been changed while the session was starting.
    const latest = readJsonInput<Fields>(FORM)?.initialPrompt?.trim();
    if (latest && latest !== initialPrompt) returnToDraft(key, latest);
    writeInput(FORM, undefined);
    return () => showSession(key, true);
  };

  return (
    <Form
      title="New session"
      shape="medium"
      action="Start"
      progress={progress}
      submit={submit}
      onClose={onClose}
    >
      {(peers.length > 0 || machine) && (
        <Field label="Machine">
          <select
            value={machine ?? ""}
            // Reset the other fields, whose values belong to the previous machine.
            onChange={({ target }) => {
              const { initialPrompt, title, budgetUsd } = form;
              const kept = { initialPrompt, title, budgetUsd };
              writeJsonInput(FORM, { ...kept, machine: target.value || undefined });
            }}
          >
            <option value="">This machine</option>
            {[...new Set([...peers, ...(machine ? [machine] : [])])].map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </Field>
      )}
      <FolderPicker
        {...{ folder, recent, machine }}
        isRemote={Boolean(host)}
        onChange={(cwd) => change({ cwd })}
      />
      {trust && !trust.trusted && trust.guarded.length > 0 && (
        <p className="aside">
          <ShieldAlert /> This folder's own hooks and settings stay off until you run{" "}
          <code>canopy trust</code> in it.
        </p>
      )}
      <Field label="First prompt">
        <textarea
          {...bind("initialPrompt")}
          rows={3}
          placeholder="What should the agent do? (optional)"
          data-first
          onKeyDown={(event) => {
            if (!isSubmit(event)) return;
            event.preventDefault();
            event.currentTarget.form?.requestSubmit();
          }}
        />
      </Field>
      <div className="grid">
        <Field label="Agent">
          <select
            name="agent"
            value={agentId ?? ""}
            onChange={({ target }) =>
              change({ agent: target.value, effort: "", permissionMode: "" })
            }
          >
            {[...agentIds].map((id) => (
              <option key={id}>{id}</option>
            ))}
          </select>
        </Field>
        <TextField label="Model" field={bind("model")} none="Default" known={[...models]} />
        <SelectField label="Effort" field={bind("effort")} options={named(agent?.efforts)} />
        <SelectField
          label="Mode"
          field={bind("permissionMode")}
          options={named(agent?.modes, modeName)}
        />
      </div>
      <details className="further" open={startsUnfolded}>
        <summary>
          <ChevronRight className="chevron" /> Budget, worktree, account and host
        </summary>
        <div className="grid">
          <TextField label="Budget in USD" field={bind("budgetUsd")} none="As configured" />
          <TextField label="Title" field={bind("title")} none="Automatic" />
          <TextField label="Worktree branch" field={bind("worktreeBranch")} none="No worktree" />
          <TextField label="Branch from" field={bind("worktreeBase")} none="The main branch" />
          <SelectField label="Account" field={bind("accountId")} options={accounts} />
          <SelectField label="Provider" field={bind("providerId")} options={providers} />
          <TextField label="SSH host" field={bind("sshHost")} none="This machine" known={hosts} />
        </div>
      </details>
    </Form>
  );
}

/** The project of the focused session, or else the folder that was used last. */
function useSuggestedFolder(machine: string | undefined, recent: string[]): string | undefined {
  const key = useLayout((layout) => layout.focused);
  const row = useRow(key).data;
  if (!row || row.sshHost || row.machine !== machine) return recent[0];
  return row.repository ?? row.openedIn ?? row.cwd;
}

async function fullPath(folder: string, machine?: string): Promise<string> {
  if (folder.startsWith("/")) return folder;
  if (!folder.startsWith("~"))
    throw new Error("give the folder's whole path, starting with / or ~");
  // Only the daemon knows what `~` is.
  return (await control.call("browse_dir", { path: folder, machine })).path;
}
