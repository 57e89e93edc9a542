import { CornerLeftUp, Folder, FolderOpen, FolderPlus } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { control } from "../state/daemon";
import { useQuery } from "../state/query";
import { useTask } from "../state/task";
import { Field, VERBATIM } from "../ui/Form";
import { distinctName } from "../ui/format";
import { isComposing } from "../ui/keys";
import { Loaded, Problem } from "../ui/parts";

interface Props {
  folder: string;
  recent: string[];
  machine?: string;
  /** Whether the folder is on an SSH host, which cannot be browsed from here. */
  isRemote: boolean;
  onChange(folder: string): void;
}

export function FolderPicker({ folder, recent, machine, isRemote, onChange }: Props): ReactNode {
  const [browsing, setBrowsing] = useState(false);
  return (
    <div className="folder-picker">
      <div className="beside">
        <Field label={isRemote ? "Folder on the host" : "Folder"}>
          <input
            name="cwd"
            required
            placeholder="~/src/project"
            value={folder}
            onChange={(event) => onChange(event.target.value)}
            {...VERBATIM}
          />
        </Field>
        {!isRemote && (
          <button
            type="button"
            className="button"
            aria-expanded={browsing}
            onClick={() => setBrowsing(!browsing)}
          >
            <FolderOpen /> Browse
          </button>
        )}
      </div>
      {!isRemote && browsing && <Browser {...{ folder, machine, onChange }} />}
      {!isRemote && !browsing && recent.length > 0 && (
        <div className="chips">
          {recent.map((path) => (
            <button
              type="button"
              key={path}
              className="chip"
              title={path}
              aria-pressed={path === folder}
              onClick={() => onChange(path)}
            >
              <Folder /> {distinctName(path, recent)}
            </button>
          ))}
        </div>
      )}
    </div>
  );
}

function Browser({ folder, machine, onChange }: Omit<Props, "recent" | "isRemote">): ReactNode {
  const [name, setName] = useState("");
  const listing = useQuery("browse_dir", { path: folder || undefined, machine }, { delayMs: 60 });
  const task = useTask();
  const make = (): void =>
    task.run(async () => {
      const parent = listing.data?.path;
      const made = await control.call("mkdir", { parent, name: name.trim(), machine });
      setName("");
      onChange(made.path);
    });
  const browser = useRef<HTMLDivElement>(null);
  // Entering a folder removes the button that was pressed, so move the focus to the list's
  // container first.
  const enter = (path: string): void => {
    browser.current?.focus();
    onChange(path);
  };
  const step = (label: string, Icon: typeof Folder, path: string): ReactNode => (
    <li key={label}>
      <button type="button" onClick={() => enter(path)}>
        <Icon /> <span className="clipped">{label}</span>
      </button>
    </li>
  );
  return (
    <div ref={browser} className="browser" tabIndex={-1}>
      <Loaded query={listing}>
        {({ path, entries }) => (
          <ul aria-label={`Folders in ${path}`}>
            {path !== "/" && step("Up", CornerLeftUp, path.replace(/\/[^/]+\/?$/, "") || "/")}
            {entries
              .filter((entry) => entry.isDirectory)
              .map((it) => step(it.name, Folder, `${path.replace(/\/$/, "")}/${it.name}`))}
            {!entries.some((entry) => entry.isDirectory) && (
              <li className="aside">No folders here.</li>
            )}
          </ul>
        )}
      </Loaded>
      <div className="beside">
        <input
          aria-label="Name of a new folder"
          placeholder="Name of a new folder"
          value={name}
          onChange={(event) => setName(event.target.value)}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || isComposing(event)) return;
            event.preventDefault();
            make();
          }}
          {...VERBATIM}
        />
        <button type="button" className="button" disabled={!name.trim()} onClick={make}>
          <FolderPlus /> Make it
        </button>
      </div>
      <Problem>{task.problem}</Problem>
    </div>
  );
}
