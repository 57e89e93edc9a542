// The small pieces that every screen uses.

import { ChevronRight, CircleAlert, LoaderCircle, type LucideIcon } from "lucide-react";
import { Component, type ComponentProps, type ReactNode } from "react";
import type { Query } from "../state/query";
import { messageOf } from "../state/toasts";
import { sentence } from "./format";

type IconButtonProps = ComponentProps<"button"> & { icon: LucideIcon; label: string };

export function IconButton({ icon: Icon, label, className, ...rest }: IconButtonProps): ReactNode {
  return (
    <button
      type="button"
      className={`icon-button ${className ?? ""}`}
      aria-label={label}
      title={label}
      {...rest}
    >
      <Icon />
    </button>
  );
}

/** The button that opens and closes a folded section. */
export function FoldHead({
  open,
  children,
  ...rest
}: ComponentProps<"button"> & { open: boolean }): ReactNode {
  return (
    <button type="button" className="fold-head" aria-expanded={open} {...rest}>
      {children}
      <ChevronRight className="chevron" />
    </button>
  );
}

interface SegmentsProps<T> {
  options: T[];
  chosen: T;
  labelOf?(option: NoInfer<T>): string;
  onChange(option: NoInfer<T>): void;
}

/** A row of buttons, of which exactly one is pressed. */
export function Segments<T extends string>(props: SegmentsProps<T>): ReactNode {
  const { options, chosen, labelOf, onChange } = props;
  return (
    <div className="segments">
      {options.map((option) => (
        <button
          type="button"
          key={option}
          aria-pressed={option === chosen}
          onClick={() => onChange(option)}
        >
          {labelOf?.(option) ?? option}
        </button>
      ))}
    </div>
  );
}

export function Spinner(): ReactNode {
  return <LoaderCircle className="spinner" />;
}

interface BlankProps {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
}

/** What a pane or a list shows when it has no content. */
export function Blank({ icon: Icon, title, children }: BlankProps): ReactNode {
  return (
    <div className="blank">
      <span className="emblem">
        <Icon />
      </span>
      <p className="blank-title">{title}</p>
      {children}
    </div>
  );
}

export function Skeleton({ lines = 3 }: { lines?: number }): ReactNode {
  return (
    <output className="skeleton" aria-label="Loading">
      {Array.from({ length: lines }, (_, line) => (
        <span key={line} />
      ))}
    </output>
  );
}

/** Shows a message from the daemon. The commands and names that it has in backticks become code. */
export function Message({ text }: { text: string }): ReactNode {
  const pieces = sentence(text).split(/`([^`\n]+)`/);
  return pieces.map((piece, place) => (place % 2 ? <code key={place}>{piece}</code> : piece));
}

export function Problem({ children }: { children?: string | false }): ReactNode {
  return (
    children && (
      <p className="problem" role="alert">
        <CircleAlert />
        <span>
          <Message text={children} />
        </span>
      </p>
    )
  );
}

interface LoadedProps<T> {
  query: Query<T>;
  children(data: T): ReactNode;
}

export function Loaded<T>({ query, children }: LoadedProps<T>): ReactNode {
  if (query.data) return children(query.data);
  return query.error ? <Problem>{query.error}</Problem> : <Skeleton />;
}

export function Meter({ percent, level }: { percent: number; level: string }): ReactNode {
  return (
    <span className="meter" data-level={level}>
      <span style={{ width: `${Math.min(percent, 100)}%` }} />
    </span>
  );
}

/** Catches a rendering error, so that whatever an agent sends can break only its own item. */
export class ErrorBoundary extends Component<{ children: ReactNode }, { problem?: string }> {
  override state: { problem?: string } = {};

  static getDerivedStateFromError(error: unknown): { problem: string } {
    return { problem: messageOf(error) };
  }

  override render(): ReactNode {
    const { problem } = this.state;
    return problem ? <Problem>{`This cannot be shown. ${problem}`}</Problem> : this.props.children;
  }
}
