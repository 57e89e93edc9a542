// A file in a session's folder. It is shown as text or as a picture, and never as a page.

import { Download, File as FileIcon } from "lucide-react";
import type { ReactNode } from "react";
import { sourceOf } from "../content/Attachment";
import { Code } from "../content/Code";
import { languageOf } from "../content/highlight";
import { control } from "../state/daemon";
import { useQuery } from "../state/query";
import { useTask } from "../state/task";
import { baseName, bytes } from "../ui/format";
import { Modal } from "../ui/Modal";
import { Blank, Loaded, Problem, Spinner } from "../ui/parts";
import { decodeBase64 } from "../wire/base64";
import type { FilePiece } from "../wire/types";

const LONGEST_SHOWN = 512 * 2 ** 10;
const LARGEST_SAVED = 2 ** 30;

interface Props {
  session: string;
  path: string;
  onClose(): void;
}

export function FileViewer({ session: key, path, onClose }: Props): ReactNode {
  const first = useQuery("read_file", { key, path });
  const saving = useTask();
  const button = first.data && (
    <button type="button" className="button" onClick={() => saving.run(() => save(key, path))}>
      {saving.busy ? <Spinner /> : <Download />} Save
    </button>
  );
  return (
    <Modal title={baseName(path)} shape="large" actions={button} onClose={onClose}>
      <div className="modal-body" tabIndex={0} data-first>
        <Problem>{saving.problem}</Problem>
        <Loaded query={first}>{(piece) => <Preview path={path} piece={piece} />}</Loaded>
      </div>
    </Modal>
  );
}

function Preview({ path, piece }: { path: string; piece: FilePiece }): ReactNode {
  const format = /\.(png|jpe?g|gif|webp)$/i.exec(path)?.[1];
  if (format && piece.next === undefined) {
    const source = sourceOf({ mimeType: `image/${format}`, data: piece.base64 });
    return <img className="enlarged" src={source} alt={baseName(path)} />;
  }
  const shown = decodeBase64(piece.base64).subarray(0, LONGEST_SHOWN);
  if (shown.includes(0)) {
    return (
      <Blank icon={FileIcon} title="Save this file to open it">
        <p>{bytes(piece.size)}</p>
      </Blank>
    );
  }
  const text = new TextDecoder().decode(shown);
  const numbers = text
    .replace(/\n$/, "")
    .split("\n")
    .map((_, line) => line + 1);
  return (
    <>
      <div className="source">
        <pre aria-hidden>{numbers.join("\n")}</pre>
        <pre tabIndex={0}>
          <Code text={text} language={languageOf(path)} />
        </pre>
      </div>
      {shown.length < piece.size && (
        <p className="aside">That is the start of {bytes(piece.size)}. Save it to have it all.</p>
      )}
    </>
  );
}

async function save(key: string, path: string): Promise<void> {
  const pieces: Blob[] = [];
  for (let offset: number | undefined = 0; offset !== undefined;) {
    const piece: FilePiece = await control.callWithRetry("read_file", { key, path, offset });
    if (piece.size > LARGEST_SAVED) throw new Error("it is over 1 GiB; copy it with scp instead");
    pieces.push(new Blob([decodeBase64(piece.base64)]));
    offset = piece.next;
  }
  const href = URL.createObjectURL(new Blob(pieces, { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: baseName(path) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
