// Opens a session. Each field is named as `open_session` names it.

import { ChevronRight, ShieldAlert } from "lucide-react";
import { type ReactNode, useId, useState } from "react";
import { control, rowOf, useDaemon, usePeers } from "../state/daemon";
import { useLayout } from "../state/layout";
import { showSession } from "../state/navigation";
import { useQuery } from "../state/query";
import { toast } from "../state/toasts";
import { Field, Form, VERBATIM } from "../ui/Form";
import { words } from "../ui/format";
import { isSubmit } from "../ui/keys";
import { newId } from "../wire/id";
import { callOnNewLink, type Params } from "../wire/link";
import type { Named } from "../wire/types";
import { FolderPicker } from "./FolderPicker";

const CLAUDE_MODELS = ["opus", "sonnet", "haiku"];
const UNSENT = "launcher prompt";
const UNCONFIRMED = "launcher attempt";

/** The same form gets the same key until it has worked, so a second try opens no second session. */
function keyFor(fields: object): string {
  const form = JSON.stringify(fields);
  const last = JSON.parse(sessionStorage.getItem(UNCONFIRMED) ?? "{}") as Record<string, string>;
  const key = last[form] ?? newId();
  sessionStorage.setItem(UNCONFIRMED, JSON.stringify({ [form]: key }));
  return key;
}

export function Launcher({ onClose }: { onClose(): void }): ReactNode {
  const [typed, setTyped] = useState<string>();
  const [chosenAgent, setAgent] = useState("");
  const [host, setHost] = useState("");
  const [progress, setProgress] = useState("Starting");
  const [machine, setMachine] = useState<string>();
  const peers = usePeers();
  const recent = useQuery("list_folders", { limit: 8, machine }).data?.folders ?? [];
  const listed = useQuery("list_agents", { machine }).data;
  const accounts = useQuery("list_accounts", { machine }).data?.accounts ?? [];
  const providers = useQuery("list_providers", { machine }).data?.providers ?? [];
  const hosts = useQuery("list_ssh_hosts", { machine }).data?.hosts ?? [];
  const rows = useDaemon((daemon) => daemon.rows) ?? [];

  const focused = rowOf(useLayout.getState().focused);
  const isApart = focused?.sshHost || focused?.worktreeBranch || focused?.machine !== machine;
  const here = isApart ? undefined : focused?.cwd;
  const folder = typed ?? (host ? "" : (here ?? recent[0] ?? ""));
  const agent = listed?.agents.find(({ id }) => id === (chosenAgent || listed.defaultId));
  const used = rows.filter((row) => row.agent === agent?.id).map((row) => row.model);
  const models = new Set([...(agent?.id === "claude" ? CLAUDE_MODELS : []), ...used]);
  const asked = folder && !host ? { path: folder, agent: agent?.id, machine } : null;
  const trust = useQuery("folder_trust", asked, { delayMs: 200 }).data;
  const named = (ids: string[] = []): Named[] => ids.map((id) => ({ id, name: words(id) }));

  const submit = async (
    fields: Params<"open_session">,
    signal: AbortSignal,
  ): Promise<() => void> => {
    // Only the daemon knows what `~` is.
    const isShort = !host && folder.startsWith("~");
    const cwd = isShort
      ? (await control.call("browse_dir", { path: fields.cwd, machine })).path
      : fields.cwd;
    const params = { ...fields, cwd, machine, newKey: keyFor({ ...fields, machine }) };
    const opened = await callOnNewLink("open_session", params, {
      signal,
      receive: (frame) => frame.type === "progress" && setProgress(frame.message),
    });
    [UNSENT, UNCONFIRMED].forEach((name) => sessionStorage.removeItem(name));
    if (opened.seedWarning) toast(opened.seedWarning, true);
    return () => showSession(opened.key, true);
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
            onChange={({ target }) => {
              setMachine(target.value || undefined);
              setTyped(undefined);
              setAgent("");
            }}
          >
            <option value="">This machine</option>
            {[...new Set([...peers, ...(machine ? [machine] : [])])].map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </Field>
      )}
      <FolderPicker {...{ folder, recent, machine }} isRemote={host !== ""} onChange={setTyped} />
      {trust && !trust.trusted && trust.guarded.length > 0 && (
        <p className="aside">
          <ShieldAlert /> This folder's own hooks and settings stay off until you run{" "}
          <code>canopy trust</code> in it.
        </p>
      )}
      <Field label="First prompt">
        <textarea
          name="initialPrompt"
          rows={3}
          placeholder="What should the agent do? (optional)"
          data-first
          defaultValue={sessionStorage.getItem(UNSENT) ?? ""}
          onChange={(event) => sessionStorage.setItem(UNSENT, event.target.value)}
          onKeyDown={(event) => {
            if (!isSubmit(event)) return;
            event.preventDefault();
            event.currentTarget.form?.requestSubmit();
          }}
        />
      </Field>
      <div className="grid">
        <Field label="Agent">
          <select name="agent" value={agent?.id} onChange={({ target }) => setAgent(target.value)}>
            {listed?.agents.map(({ id }) => (
              <option key={id}>{id}</option>
            ))}
          </select>
        </Field>
        <Suggesting label="Model" name="model" none="Default" known={[...models]} />
        <Pick label="Effort" name="effort" options={named(agent?.efforts)} />
        <Pick label="Mode" name="permissionMode" options={named(agent?.modes)} />
      </div>
      <details className="further">
        <summary>
          <ChevronRight className="chevron" /> Worktree, account and host
        </summary>
        <div className="grid">
          <Suggesting label="Worktree branch" name="worktreeBranch" none="No worktree" />
          <Suggesting label="Branch from" name="worktreeBase" none="The main branch" />
          <Pick label="Account" name="accountId" options={accounts} />
          <Pick label="Provider" name="providerId" options={providers} />
          <Suggesting
            label="SSH host"
            name="sshHost"
            none="This machine"
            known={hosts}
            onChange={setHost}
          />
          <Suggesting label="Title" name="title" none="Automatic" />
        </div>
      </details>
    </Form>
  );
}

function Pick(props: { label: string; name: string; options: Named[] }): ReactNode {
  return (
    <Field label={props.label}>
      <select name={props.name} disabled={props.options.length === 0}>
        <option value="">As configured</option>
        {props.options.map(({ id, name }) => (
          <option key={id} value={id}>
            {name}
          </option>
        ))}
      </select>
    </Field>
  );
}

interface SuggestingProps {
  label: string;
  name: string;
  /** What leaving the field empty means. */
  none: string;
  known?: string[];
  onChange?(value: string): void;
}

function Suggesting({ label, name, none, known = [], onChange }: SuggestingProps): ReactNode {
  const id = useId();
  return (
    <div>
      <Field label={label}>
        <input
          name={name}
          placeholder={none}
          list={known.length > 0 ? id : undefined}
          onChange={(event) => onChange?.(event.target.value.trim())}
          {...VERBATIM}
        />
      </Field>
      <datalist id={id}>
        {known.filter(Boolean).map((value) => (
          <option key={value}>{value}</option>
        ))}
      </datalist>
    </div>
  );
}
