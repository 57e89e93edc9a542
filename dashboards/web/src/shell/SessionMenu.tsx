import { Ellipsis } from "lucide-react";
import { type CSSProperties, type ReactNode, useState } from "react";
import { createPortal, flushSync } from "react-dom";
import type { PaneView } from "../state/views";
import { moveFocusWithArrows } from "../ui/keys";
import { Modal } from "../ui/Modal";
import { IconButton } from "../ui/parts";
import { sessionCommands } from "./sessionCommands";
import { run } from "./shortcuts";

interface Props {
  sessionKey: string;
  views: PaneView[];
}

export function SessionMenu({ sessionKey, views }: Props): ReactNode {
  /** Where the menu is, while it is open. */
  const [position, setPosition] = useState<CSSProperties>();
  const openUnder = (button: HTMLElement): void => {
    const { bottom, right } = button.getBoundingClientRect();
    const variables = { "--top": `${bottom + 4}px`, "--right": `${innerWidth - right}px` };
    setPosition(variables as CSSProperties);
  };
  // Close synchronously, so that the menu has given the focus back before a command takes it.
  const close = (): void => flushSync(() => setPosition(undefined));
  const menu = position && (
    <Modal title="Session menu" shape="menu" style={position} onClose={close}>
      <div
        className="menu-items"
        role="presentation"
        onKeyDown={(event) => moveFocusWithArrows(event, "button")}
      >
        {sessionCommands(sessionKey, views).map((command) => (
          <button
            type="button"
            key={command.name}
            data-dangerous={command.dangerous}
            onClick={() => (close(), run(command))}
          >
            <command.icon /> {command.name}
          </button>
        ))}
      </div>
    </Modal>
  );
  return (
    <>
      <IconButton
        icon={Ellipsis}
        label="Session menu"
        aria-haspopup="dialog"
        onClick={(event) => openUnder(event.currentTarget)}
      />
      {/* The menu is rendered outside the pane's header, where a drag would move the pane. */}
      {createPortal(menu, document.body)}
    </>
  );
}
