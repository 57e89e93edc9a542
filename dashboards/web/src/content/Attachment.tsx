import { Paperclip } from "lucide-react";
import { type ReactNode, useState } from "react";
import { baseName } from "../ui/format";
import { Modal } from "../ui/Modal";
import type { Content } from "../wire/types";

export const PICTURE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export function sourceOf({ mimeType, data }: { mimeType: string; data: string }): string {
  return `data:${mimeType};base64,${data}`;
}

/** Shows any content block that is not text. */
export function Attachment({ content }: { content: Content }): ReactNode {
  if (content.type === "text") return null;
  if (content.type === "image" && PICTURE_TYPES.includes(content.mimeType)) {
    return <Picture source={sourceOf(content)} />;
  }
  let name: string = content.type;
  if (content.type === "resource_link") name = content.name;
  if (content.type === "resource") name = baseName(content.resource.uri);
  return (
    <span className="chip">
      <Paperclip /> {name}
    </span>
  );
}

function Picture({ source }: { source: string }): ReactNode {
  const [enlarged, setEnlarged] = useState(false);
  return (
    <>
      <button type="button" className="picture" onClick={() => setEnlarged(true)}>
        <img src={source} alt="Attachment" />
      </button>
      {enlarged && (
        <Modal title="Image" shape="large" onClose={() => setEnlarged(false)}>
          <img className="enlarged" src={source} alt="Attachment" />
        </Modal>
      )}
    </>
  );
}
