// Up to six sessions side by side.

import { X } from "lucide-react";
import {
  type DragEvent,
  memo,
  type PointerEvent,
  type ReactNode,
  useEffect,
  useRef,
  useState,
} from "react";
import { Session } from "../conversation/Session";
import { useOpenRow } from "../state/daemon";
import {
  closePane,
  divide,
  evenPanes,
  movePane,
  shareOf,
  useFocusRequests,
  useLayout,
} from "../state/layout";
import { ErrorBoundary, IconButton } from "../ui/parts";

const PANE_TYPE = "application/x-canopy-pane";

export function Panes(): ReactNode {
  const panes = useLayout((layout) => layout.panes);
  const total = panes.reduce((sum, pane) => sum + pane.weight, 0);
  const row = useRef<HTMLDivElement>(null);
  const focusRequests = useFocusRequests();
  // In a narrow window the panes scroll sideways, and the focused one must be among those in view.
  useEffect(() => {
    const focused = row.current?.querySelector('.pane[data-focused="true"]');
    focused?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [focusRequests, panes]);
  return (
    <div ref={row} className="panes" data-many={panes.length > 1}>
      {panes.map(({ key, weight }, place) => (
        <div key={key} className="slot" style={{ flexGrow: (100 * weight) / total }}>
          <Pane sessionKey={key} place={place} />
          {place < panes.length - 1 && <Divider place={place} share={shareOf(panes, place)} />}
        </div>
      ))}
    </div>
  );
}

const Pane = memo(function Pane(props: { sessionKey: string; place: number }): ReactNode {
  const { sessionKey: key, place } = props;
  const focused = useLayout((layout) => layout.focused === key);
  const title = useOpenRow(key)?.title;
  const [isTarget, setIsTarget] = useState(false);
  const markFocused = (): void => {
    if (!focused) useLayout.setState({ focused: key });
  };
  const onDrag = (event: DragEvent): void => {
    if (!event.dataTransfer.types.includes(PANE_TYPE)) return;
    event.preventDefault();
    setIsTarget(event.type === "dragover");
    if (event.type === "drop") movePane(event.dataTransfer.getData(PANE_TYPE), place);
  };
  return (
    <section
      className="pane"
      aria-label={`Pane ${place + 1}${title ? `: ${title}` : ""}`}
      data-focused={focused}
      data-target={isTarget}
      onFocusCapture={markFocused}
      onPointerDownCapture={markFocused}
      onDragOverCapture={onDrag}
      onDragLeaveCapture={onDrag}
      onDropCapture={onDrag}
    >
      <ErrorBoundary>
        <Session
          sessionKey={key}
          place={place}
          header={{
            draggable: true,
            onDragStart: (event) => event.dataTransfer.setData(PANE_TYPE, key),
          }}
          after={<IconButton icon={X} label="Close the pane" onClick={() => closePane(key)} />}
        />
      </ErrorBoundary>
    </section>
  );
});

function Divider({ place, share }: { place: number; share: number }): ReactNode {
  const drag = ({ currentTarget: handle, pointerId, clientX }: PointerEvent): void => {
    const left = handle.parentElement?.getBoundingClientRect();
    const right = handle.parentElement?.nextElementSibling?.getBoundingClientRect();
    if (!left || !right || !handle.hasPointerCapture(pointerId)) return;
    divide(place, (clientX - left.left) / (right.right - left.left));
  };
  return (
    // oxlint-disable-next-line jsx-a11y/no-noninteractive-element-interactions -- A separator with a value is a widget.
    <hr
      className="divider"
      tabIndex={0}
      aria-label={`Width of pane ${place + 1}`}
      aria-orientation="vertical"
      aria-valuenow={Math.round(share * 100)}
      onPointerDown={(event) => {
        event.preventDefault();
        event.currentTarget.setPointerCapture(event.pointerId);
      }}
      onPointerMove={drag}
      onDoubleClick={evenPanes}
      onKeyDown={({ key }) => {
        const step = { ArrowLeft: -0.05, ArrowRight: 0.05 }[key];
        if (step) divide(place, share + step);
      }}
    />
  );
}
