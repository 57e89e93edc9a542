import { ArrowUp, Clock, ImagePlus, Square, X } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useEffect, useId, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { sourceOf } from "../content/Attachment";
import { useFollower, useView } from "../conversation/follower";
import { changeDraft, draftOf, isEmptyDraft, loadPictures, useDraft } from "../state/drafts";
import { useFocusRequests, useLayout } from "../state/layout";
import { openDialog, useNavigation } from "../state/navigation";
import { attempt, messageOf, toast } from "../state/toasts";
import { cancelTurn } from "../state/withdrawals";
import { guardClicks } from "../ui/clickGuard";
import { GrowingTextarea } from "../ui/GrowingTextarea";
import { isComposing, isSubmit } from "../ui/keys";
import { IconButton } from "../ui/parts";
import { useDoubleEscape } from "./doubleEscape";
import { useFileDrop } from "./fileDrop";
import { Options } from "./Options";
import { attachPictures } from "./pictures";
import { sendDraft } from "./sendDraft";
import { type Suggestion, useSuggestions } from "./suggestions";
import { TerminalHint } from "./TerminalHint";

/**
 * The prompt box. For a session that is `inTerminal` it offers no images and no options, since
 * Claude's terminal takes only text and has its own controls.
 */
export function Composer({ inTerminal }: { inTerminal: boolean }): ReactNode {
  const key = useFollower().key;
  const draft = useDraft(key);
  const turnRunning = useView((view) => view.turnRunning);
  const isInLine = useView((view) => view.waitsFor !== undefined);
  const box = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const listId = useId();
  /**
   * The caret's position after the last typing. Any other action sets it to 0, which closes the
   * suggestions.
   */
  const [caret, setCaret] = useState(0);
  const [highlighted, setHighlighted] = useState(0);
  const { shown: suggestions, findBest } = useSuggestions(draft.text.slice(0, caret));
  const current = suggestions[highlighted];
  const isEmpty = isEmptyDraft(draft);
  const focusRequests = useFocusRequests();
  const isDoubleEscape = useDoubleEscape();

  useEffect(() => attempt(loadPictures(key)), [key]);
  useEffect(() => {
    const { phone } = useNavigation.getState();
    if (!phone && useLayout.getState().focused === key) box.current?.focus();
  }, [focusRequests, key]);
  useEffect(() => {
    document.getElementById(`${listId}-${highlighted}`)?.scrollIntoView({ block: "nearest" });
  }, [listId, highlighted]);

  const send = (steer: boolean): void => {
    if (isEmpty) return;
    try {
      sendDraft(key, { steer });
      setCaret(0);
    } catch (error) {
      toast(messageOf(error), true);
    }
  };

  /**
   * Applies a suggestion to the text that was before the caret, keeping whatever has been typed
   * since.
   */
  const accept = ({ completed }: Suggestion): void => {
    const replaced = draft.text.slice(0, caret);
    const { text } = draftOf(key);
    if (!text.startsWith(replaced)) return;
    const newCaret = (box.current?.selectionStart ?? caret) + completed.length - replaced.length;
    flushSync(() => changeDraft(key, { text: completed + text.slice(replaced.length) }));
    box.current?.setSelectionRange(newCaret, newCaret);
    setCaret(0);
  };

  /**
   * Applies the highlighted suggestion. If that is the first one and the list is out of date, this
   * looks up the best match for the current text. One that the user moved to is applied as it is.
   */
  const acceptHighlighted = async (): Promise<void> => {
    setCaret(0);
    const suggestion = findBest && highlighted === 0 ? await findBest() : current;
    if (suggestion) accept(suggestion);
  };

  const onKeyDown = (event: KeyboardEvent): void => {
    if (isComposing(event)) return;
    const step = { ArrowDown: 1, ArrowUp: suggestions.length - 1 }[event.key];
    const typedWhole = current?.completed.trimEnd() === draft.text;
    const tabAccepts = event.key === "Tab" && (current || findBest);
    const enterAccepts = event.key === "Enter" && current && !typedWhole;
    if (isDoubleEscape(event) && isEmpty && !turnRunning) {
      openDialog({ kind: "undo", key });
    } else if (current && step !== undefined) {
      setHighlighted((highlighted + step) % suggestions.length);
    } else if ((tabAccepts || enterAccepts) && !event.shiftKey) {
      attempt(acceptHighlighted());
    } else if (isSubmit(event)) {
      send(turnRunning && (event.metaKey || event.ctrlKey));
    } else {
      if (/^(Escape|Arrow|Home|End)/.test(event.key)) setCaret(0);
      return;
    }
    event.preventDefault();
  };

  const attach = (files: FileList | null): boolean => {
    if (!files?.length) return false;
    if (inTerminal) toast("A session in Claude's terminal takes only text from here.", true);
    else attempt(attachPictures(key, [...files]));
    return true;
  };

  useFileDrop(box, attach);

  return (
    <div className="composer">
      {current && (
        <div id={listId} className="suggestions" role="listbox" aria-label="Suggestions">
          {suggestions.map((suggestion, place) => (
            <div
              key={place}
              id={`${listId}-${place}`}
              role="option"
              tabIndex={-1}
              aria-selected={place === highlighted}
              onMouseDown={(event) => (event.preventDefault(), accept(suggestion))}
            >
              <span>{suggestion.label}</span>
              <small>{suggestion.detail}</small>
            </div>
          ))}
        </div>
      )}
      {draft.pictures.length > 0 && (
        <div className="thumbnails">
          {draft.pictures.map((picture, place) => (
            <span key={place}>
              <img src={sourceOf(picture)} alt={`Attachment ${place + 1}`} />
              <IconButton
                icon={X}
                label={`Remove attachment ${place + 1}`}
                onClick={() => changeDraft(key, { pictures: draft.pictures.toSpliced(place, 1) })}
              />
            </span>
          ))}
        </div>
      )}
      <GrowingTextarea
        ref={box}
        aria-label="Prompt"
        aria-autocomplete="list"
        aria-controls={current && listId}
        aria-activedescendant={current && `${listId}-${highlighted}`}
        placeholder={turnRunning || isInLine ? "Queue a prompt" : "Write a prompt"}
        value={draft.text}
        onChange={({ target }) => {
          changeDraft(key, { text: target.value });
          setCaret(target.selectionStart);
          setHighlighted(0);
        }}
        onKeyDown={onKeyDown}
        onBlur={() => setCaret(0)}
        onClick={() => setCaret(0)}
        onPaste={(event) => {
          // Prefer text to an image, since a spreadsheet copies a picture of its cells along with
          // their text.
          const hasText = event.clipboardData.types.includes("text/plain");
          if (!hasText && attach(event.clipboardData.files)) event.preventDefault();
        }}
      />
      <div className="composer-bar">
        <input
          ref={picker}
          type="file"
          accept="image/*"
          multiple
          hidden
          onChange={({ target }) => (attach(target.files), (target.value = ""))}
        />
        {!inTerminal && (
          <IconButton
            icon={ImagePlus}
            label="Attach images"
            onClick={() => picker.current?.click()}
          />
        )}
        <IconButton
          className="later"
          icon={Clock}
          label="Send later"
          onClick={() => openDialog({ kind: "send later", key })}
        />
        {inTerminal ? <TerminalHint /> : <Options />}
        {turnRunning && (
          <IconButton
            ref={guardClicks}
            className="round cancel"
            icon={Square}
            label="Cancel the turn"
            onClick={() => attempt(cancelTurn(key))}
          />
        )}
        {/* Send keeps its place during a turn, so that Cancel is never where Send just was. */}
        <IconButton
          className="round send"
          icon={ArrowUp}
          label="Send"
          disabled={isEmpty}
          onClick={() => send(false)}
        />
      </div>
    </div>
  );
}
